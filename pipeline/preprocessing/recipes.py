"""The kinds of feature set. Each is a recipe: which hops it takes, with what gains, and what the manifest says."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...storage.checksums import fingerprint
from ...storage.errors import InputError
from ...storage.manifest import Manifest
from ...storage.records import SetDetails
from ..diffusion.weights import Output, aug_gains, aug_output, gpca_gains, hop_output
from ..options import Adding, HopWeights, Preprocessing

# The depth and the chance of restarting of APPNP (Gasteiger et al., 2019).
DEFAULT_DEPTH = 10
DEFAULT_RESTART = 0.1
UNDIFFUSED = Output("x", 0)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to make one feature set."""

    name: str
    details: SetDetails  # saved in the manifest
    output: Output  # what a pass saves for it
    gains: Sequence[float] = ()  # g_0..g_K of a sum of hops; none for X or a single hop
    dtype: str
    stamp: str  # the fingerprint in the names of its shards

    @property
    def is_projected(self) -> bool:
        """Whether the diffused rows are projected on components, which have to be fitted first."""
        return "components" in self.details


def shared_gains(recipes: Sequence[Recipe]) -> list[float]:
    """The gains of one pass that makes all of `recipes`. A pass has one total, so at most one may be a sum of hops."""
    gains = [0.0] * (1 + max((recipe.output.depth for recipe in recipes), default=0))
    for recipe in recipes:
        gains[: len(recipe.gains)] = recipe.gains
    return gains


def _in_basis(details: SetDetails, basis: str | None) -> SetDetails:
    return {**details, "basis": basis} if basis else details


def own_recipes(options: Preprocessing, depth: int, stamp: str, basis: str | None) -> list[Recipe]:
    """The sets that `preprocess` writes from panels, once K is `depth`. With a `basis`, x is sparse and is not one."""
    stamp = fingerprint(stamp, basis) if basis else stamp

    def recipe(name: str, kind: str, output: Output, gains: Sequence[float] = ()) -> Recipe:
        details = _in_basis({"kind": kind, "k": output.depth}, basis)
        return Recipe(name=name, details=details, output=output, gains=gains, dtype=options.dtype, stamp=stamp)

    recipes = [] if basis else [recipe("x", "x", UNDIFFUSED)]
    recipes.append(recipe("x_aug", "x_aug", aug_output(options, depth), aug_gains(options, depth)))
    if options.keep_hops:
        recipes += [recipe(f"hop_{k}", "hop", hop_output(k)) for k in range(1, depth + 1)]
    return recipes


def added_recipe(manifest: Manifest, name: str, details: SetDetails, dtype: str) -> Recipe:
    """The recipe of a set from `add`. Its details are enough, so a damaged set can be made again from the manifest."""
    depth = details["k"]
    gains: list[float] = []
    if details["kind"] == "hop":
        output = hop_output(depth)
    elif details["kind"] == "gpca":
        output = Output(name, depth)
        gains = gpca_gains(details["alpha"], depth)
    else:
        weights = HopWeights(hop_weights=tuple(details["hop_weights"]), pagerank=details["pagerank"])
        output = aug_output(weights, depth)
        gains = aug_gains(weights, depth)
    stamp = fingerprint(manifest.fingerprint, details, dtype)
    return Recipe(name=name, details=details, output=output, gains=gains, dtype=dtype, stamp=stamp)


def _asked_details(manifest: Manifest, kind: str, options: Adding) -> dict[str, SetDetails]:
    if kind == "hops":
        deepest = options.k or max(manifest.k, 1)
        return {f"hop_{k}": {"kind": "hop", "k": k} for k in range(1, deepest + 1)}
    depth = options.k or len(options.hop_weights) or DEFAULT_DEPTH
    if kind == "gpca":
        components = min(options.components, manifest.diffused_width)
        name = options.name or "gpca"
        return {name: SetDetails(kind="gpca", k=depth, alpha=options.alpha, beta=options.beta, components=components)}
    if options.hop_weights and depth > len(options.hop_weights):
        raise InputError(f"--k {depth} needs {depth} --hop-weights, not {len(options.hop_weights)}.")
    restart = options.pagerank
    if kind == "ppr" and restart is None:
        restart = DEFAULT_RESTART
    name = options.name or f"{kind}_{depth}"
    return {name: SetDetails(kind="aug", k=depth, hop_weights=list(options.hop_weights), pagerank=restart)}


def asked_recipes(manifest: Manifest, kind: str, options: Adding) -> list[Recipe]:
    """The sets that `add KIND` asks for."""
    asked = _asked_details(manifest, kind, options)
    return [
        added_recipe(manifest, name, _in_basis(details, manifest.basis), options.dtype)
        for name, details in asked.items()
    ]
