from .ebm import EBM as EBM
from .kernel_shap.explainer import KernelSHAP as KernelSHAP
from .mid.explainer import MID as MID
from .pdp import PDP as PDP
from .permutation import Permutation as Permutation
from .shap_library.explainer import ShapLibrary as ShapLibrary
from .shapley import Shapley as Shapley
from .tree_contributions import TreeContributions as TreeContributions
