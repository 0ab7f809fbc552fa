"""Changes to a program's temporaries that keep every bit of its results.

Only the engine sees a temporary, so it may hold other values, or lie in another order. Each rule proposes
changes one at a time, and `planning` keeps those that lower the estimate.
"""
