"""Training networks by gradient descent. See docs/learning.md."""

from accel.host.learning.fitting import fit as fit
from accel.host.learning.imported import Imported as Imported
from accel.host.learning.trained import Trained as Trained
from accel.learning.losses import absolute_error as absolute_error
from accel.learning.losses import binary_cross_entropy as binary_cross_entropy
from accel.learning.losses import cross_entropy as cross_entropy
from accel.learning.losses import huber as huber
from accel.learning.losses import squared_error as squared_error
from accel.learning.optimisers import SGD as SGD
from accel.learning.optimisers import Adam as Adam
from accel.learning.optimisers import Optimiser as Optimiser
from accel.learning.optimisers import parameter as parameter
from accel.learning.random import dropout as dropout
from accel.learning.random import round_stochastically as round_stochastically
from accel.learning.random import uniform as uniform
from accel.learning.scope import Scope as Scope

# `help` shows imported names only if they are listed.
__all__ = [name for name in dir() if not name.startswith("_")]
