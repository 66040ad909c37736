"""Reading a user's pod template."""

from oxherd_api.kinds import Json


def container_in(template: Json | None, name: str) -> Json:
    """The container is empty if the template has none of that name."""
    containers = (template or {}).get("spec", {}).get("containers", ())
    return next((each for each in containers if each["name"] == name), {})
