"""The building blocks of recipes: backbones, necks, heads, targets, losses, solvers and compositions."""
