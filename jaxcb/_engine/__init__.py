"""Playing runs: one with `rollout`, and many with `simulate`."""
