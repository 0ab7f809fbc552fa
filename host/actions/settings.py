"""All that fitting depends on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.host.actions.attention import attention_view
from accel.host.actions.cache import Stream
from accel.host.actions.codebook import ENCODINGS, Encoding
from accel.host.workloads.isa.descent import Rule, momentum_rule
from accel.host.workloads.isa.model import IsaModel
from accel.host.workloads.isa.patches import volumes
from accel.host.workloads.isa.recipes import load_recipe

VIEWS = ("actor", "profile", "scene")

Stack = str | Path | IsaModel
Stacks = Stack | Sequence[Stack]


@dataclass(frozen=True)
class Settings:
    """`views` has a recipe for each view, or a stack that is trained already.

    With `attention`, sparse codes stand in for ISA's descriptors.
    """

    views: tuple[Recipe | IsaModel, ...]
    encoding: Encoding
    seed: int = 0
    attention: bool = False
    rule: Rule = momentum_rule

    @classmethod
    def named(
        cls,
        recipe: str | Path | Recipe = "actor",
        classifier: str = "vlad",
        features: str = "isa",
        *,
        seed: int = 0,
        views: str | Sequence[str] | None = None,
        stacks: Stacks = (),
        rule: Rule = momentum_rule,
    ) -> Settings:
        """The settings that the options of the same names give."""
        if classifier.lower() not in ENCODINGS:
            raise InputError(f"there is no classifier '{classifier}'; choose {' or '.join(ENCODINGS)}")
        if features.lower() not in ("isa", "attention"):
            raise InputError(f"there are no features '{features}'; choose isa or attention")
        loaded, attention = load_recipe(recipe, base="actions"), features.lower() == "attention"
        has_own_learning = rule is not momentum_rule
        if attention and (stacks or views or has_own_learning):
            raise InputError("sparse codes at interest points take no stack, views or rule")
        if stacks and (views or has_own_learning):
            raise InputError("a stack is trained already, so it takes no views and no rule")
        chosen = _loaded(stacks) or ((attention_view(loaded),) if attention else _seen(loaded, views))
        return cls(chosen, ENCODINGS[classifier.lower()], seed, attention, rule)

    def views_for(self, present: Sequence[str]) -> list[Recipe | IsaModel]:
        """Those for clips with these recordings. Beside other views, a profile is left out without depth."""
        possible = [
            x for x in self.views if isinstance(x, IsaModel) or x.view != "profile" or "depth" in present
        ]
        return possible or list(self.views)

    def streams(self, present: Sequence[str]) -> list[Stream]:
        """What fitting reads of clips with these recordings."""
        return [
            (modality, recipe_of(view))
            for view in self.views_for(present)
            for modality in (view.modalities if isinstance(view, IsaModel) else volumes.stacks(view, present))
        ]

    def with_random_filters(self) -> Settings:
        """The baseline: the same whitening, under the random orthonormal rows from which training starts."""
        if self.attention:
            raise InputError("sparse codes at interest points have no baseline of random filters")
        recipes = map(recipe_of, self.views)
        untrained = (replace(x, layers=tuple(replace(layer, steps=0) for layer in x.layers)) for x in recipes)
        return replace(self, views=tuple(untrained))


def recipe_of(view: Recipe | IsaModel) -> Recipe:
    return view.recipe if isinstance(view, IsaModel) else view


def view_name(recipe: Recipe) -> str:
    return recipe.view if recipe.focus else "frames"


def check_together(recipes: Sequence[Recipe]) -> None:
    if len(recipes) > 1 and not all(recipe.focus for recipe in recipes):
        raise InputError("a stack without a focus cuts clips in its own way, so it cannot join others")


def _loaded(stacks: Stacks) -> tuple[IsaModel, ...]:
    listed = [stacks] if isinstance(stacks, str | Path | IsaModel) else stacks
    models = tuple(x if isinstance(x, IsaModel) else IsaModel.load(x) for x in listed)
    check_together([model.recipe for model in models])
    return models


def _seen(recipe: Recipe, views: str | Sequence[str] | None) -> tuple[Recipe, ...]:
    """A recipe with a focus on the actor serves every view. Any other is a view already."""
    if not recipe.focus or recipe.view != "actor":
        if views:
            raise InputError("views are made from a recipe with a focus on the actor, such as actor")
        return (recipe,)
    names = {
        x.strip().lower() for x in (re.split("[,;]", views) if isinstance(views, str) else views or VIEWS)
    }
    if unknown := names - set(VIEWS):
        raise InputError(f"there is no view '{min(unknown)}'; choose from {', '.join(VIEWS)}")
    return tuple(recipe.seen_as(view) for view in VIEWS if view in names)
