import os

from hypothesis import HealthCheck, settings

# An installed package brings the plug-in by itself, but one in a build folder does not.
from nd.testing import no_workspaces_open  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("ND_EXAMPLES", "12")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
