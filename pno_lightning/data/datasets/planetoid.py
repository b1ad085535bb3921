"""torch-geometric's Planetoid. It takes seconds to import, so this is imported where used."""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*torch.jit.script")  # about torch-geometric's own code
    from torch_geometric.datasets import Planetoid
    from torch_geometric.io import read_planetoid_data

__all__ = ["Planetoid", "read_planetoid_data"]
