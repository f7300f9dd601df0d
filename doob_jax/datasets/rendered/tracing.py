"""What Mitsuba traces of a world: exact geometry, direct light, and a noisy ambient light."""

from typing import Any, NamedTuple

import mitsuba as mi
import numpy as np

from doob_jax.datasets.rendered.materials import Material
from doob_jax.datasets.rendered.meshes import Mesh
from doob_jax.datasets.rendered.world import Camera, World

mi.set_variant("scalar_rgb")


class Traced(NamedTuple):
    """Maps [H, W] or [H, W, 3]. The first three are of pixels' centres, the rest of areas."""

    objects: np.ndarray  # 1 + the index of the thing, or 0 for the sky
    position: np.ndarray
    normal: np.ndarray
    ambient: np.ndarray  # one sample of the light from a white sky
    direct: np.ndarray  # what the lamp makes visible
    albedo: np.ndarray
    coverage: np.ndarray  # the share that is not sky


class Tracer:
    """Holds a world's shapes, of which only those that move are remade for each frame."""

    def __init__(self, world: World) -> None:
        self._world = world
        materials = {id(each): each for thing in world.things for _, each in thing.parts}
        self._surfaces = {key: _surface(material) for key, material in materials.items()}
        self._shapes: dict[str, Any] = {}

    def __call__(self, time: int) -> Traced:
        world = self._world
        for number, thing in enumerate(world.things, 1):
            for index, (mesh, material) in enumerate(thing.parts):
                if (name := f"{number}_{index}") not in self._shapes or thing.path.moves:
                    surface = self._surfaces[id(material)]
                    # u also tells the thing, as Mitsuba's own output of that is ten times slower.
                    mesh = mesh._replace(uv=mesh.uv + (2 * number - 2, 0))
                    self._shapes[name] = _shape(name, mesh, thing.path.pose(time), surface)

        # As one instance, because Mitsuba's extra outputs cost time for each shape at each sample.
        group = mi.load_dict({"type": "shapegroup", **self._shapes}, parallel=False, optimize=False)

        def render(outputs: str, sampler: dict, **lighting: dict) -> np.ndarray:
            """Returns [H, W, C]: RGBA if there is `lighting`, and then `outputs`."""
            # Random numbers are seeded by block, whose size would otherwise follow the core count.
            integrator = {"type": "aov", "aovs": outputs, "block_size": 32}
            scene = {"type": "scene", "sensor": _sensor(world.camera, time, sampler)}
            scene |= {"group": group, "all": {"type": "instance", "group": group}}
            if lighting:
                integrator["light"] = lighting["integrator"] | {"block_size": 32}
                scene["light"] = lighting["light"]
            loaded = mi.load_dict(
                scene | {"integrator": integrator}, parallel=False, optimize=False
            )
            return np.array(mi.render(loaded))

        grid = {"type": "stratified", "jitter": False}
        centres = render("p:position,n:sh_normal,u:uv", grid | {"sample_count": 1})
        # One lamp needs no random choice, so four fixed samples a pixel give no noise.
        reach = float(np.sum((world.light - world.camera.path.at) ** 2))
        lit = render(
            "a:diffuse_albedo",
            grid | {"sample_count": 4},
            light={
                "type": "point",
                "position": world.light.tolist(),
                "intensity": _rgb(np.pi * reach),
            },
            integrator={"type": "direct", "emitter_samples": 1, "bsdf_samples": 0},
        )
        ambient = render(
            "a:diffuse_albedo",
            {"type": "independent", "sample_count": 1},
            light={"type": "constant"},
            integrator={"type": "path", "max_depth": 3},
        )
        position, normal, uv = np.split(centres[..., -8:], [3, 6], axis=-1)
        objects = np.where(normal.any(-1), (uv[..., 0] + 0.5) // 2 + 1, 0).astype(np.uint16)
        arrived = (ambient[..., :3] + 0.005) / (ambient[..., 4:] + 0.01)
        return Traced(objects, position, normal, arrived, lit[..., :3], lit[..., 4:], lit[..., 3])


def _sensor(camera: Camera, time: int, sampler: dict) -> dict[str, Any]:
    height, width = camera.size
    film = {"width": width, "height": height, "pixel_format": "rgba", "filter": {"type": "box"}}
    return {
        "type": "perspective",
        "fov": np.degrees(2 * np.arctan(width / 2 / camera.focal)),
        "far_clip": 1e4,
        "to_world": mi.ScalarTransform4f(camera.path.pose(time).tolist()),
        "sampler": sampler,
        "film": {"type": "hdrfilm", **film},
    }


def _rgb(value: Any) -> dict[str, Any]:
    return {"type": "rgb", "value": value}


def _surface(material: Material) -> Any:
    colour = _rgb(material.albedo[0, 0].tolist())
    if min(material.albedo.shape[:2]) > 1:
        colour = {
            "type": "bitmap",
            "bitmap": mi.Bitmap(material.albedo),
            "raw": True,
            "wrap_mode": "mirror",
            "to_uv": mi.ScalarTransform3f().scale(list(map(float, material.repeats))),
        }
    side = {"type": "diffuse", "reflectance": colour}
    if material.roughness < 1:
        side = {"type": "principled", "base_color": colour, "roughness": material.roughness**0.5}
    return mi.load_dict({"type": "twosided", "side": side}, parallel=False)


def _shape(name: str, mesh: Mesh, pose: np.ndarray, surface: Any) -> Any:
    mesh = mesh._replace(vertices=mesh.vertices @ pose[:3, :3].T + pose[:3, 3])
    fields = (each.astype(np.float32) for each in (mesh.vertices, mesh.normals(), mesh.uv))
    arrays: list[Any] = [mesh.faces.astype(np.uint32), *fields]
    shape = mi.Mesh(name, *arrays)
    shape.set_bsdf(surface)
    return shape
