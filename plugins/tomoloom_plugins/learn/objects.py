"""Random objects to train on. Each is drawn on the square from -1 to 1."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tomoloom import Array

Random = np.random.Generator
_AROUND = np.exp(2j * np.pi * np.arange(64) / 64)  # outlines are complex numbers, x + i y
_ROUGH = 96  # pixels across, for telling whether holes touch


def ellipses(size: int, random: Random) -> Array:
    """Overlapping ellipses with values from 0 to 1, as in the DIVal benchmark (Leuschner et al.)."""
    y, x = (axis.astype(np.float32) for axis in np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j])
    image = np.zeros((size, size), np.float32)
    for _ in range(min(max(random.poisson(40), 1), 70)):
        (a, b), (x0, y0) = random.exponential(0.2, 2).tolist(), random.uniform(-0.9, 0.9, 2).tolist()
        turn = complex(np.exp(2j * np.pi * random.random()))
        along, across = turn.real * (x - x0) + turn.imag * (y - y0), turn.real * (y - y0) - turn.imag * (x - x0)
        image += np.float32(random.uniform(-0.4, 1)) * ((along / a) ** 2 + (across / b) ** 2 <= 1)
    image[image != 0] -= image.min()
    return image / max(image.max(), 1e-9)


def disc(size: int, random: Random) -> Array:
    """A disc that nearly fills the square, with holes: scattered shapes, cells between walls, or a maze."""
    holes = (_scattered, _cells, _maze)[random.choice(3, p=[0.55, 0.38, 0.07])](size, random)
    rounded = np.asarray(holes.filter(ImageFilter.GaussianBlur(size * random.uniform(0.001, 0.014)))) > 160
    center, oval = (most * np.sqrt(random.random()) * _direction(random) for most in (0.045, 0.003))
    axis = np.linspace(-1 + 1 / size, 1 - 1 / size, size, dtype=np.float32)
    y, x = axis[:, None] - center.imag, axis - center.real
    radius = np.sqrt((1 + oval.real) ** 2 * x**2 + (1 - oval.real) ** 2 * y**2 + 4 * oval.imag * x * y, dtype="f4")
    return np.clip((random.uniform(0.905, 0.93) - radius) * (size / 2) + 0.5, 0, 1) * ~rounded


def _scattered(size: int, random: Random) -> Image.Image:
    canvas, taken = Image.new("L", (size, size)), ~_filled(random.uniform(0.76, 0.86) * _AROUND, _ROUGH)
    shapes = [_circle, _ellipse, _blob, _slab, _polygon, _cross, _worm]
    chosen = random.choice(7, random.choice([1, 1, 1, 2, 7]), p=[0.12, 0.18, 0.24, 0.2, 0.1, 0.08, 0.08])
    radius, spread, gap = (
        np.exp(random.uniform(np.log(0.1), np.log(0.28))),
        random.uniform(0, 0.35),
        random.integers(2, 7),
    )
    heading, wander, left = _direction(random), random.choice([0.15, 3]), random.integers(3, 18)
    for _ in range(24):
        outline = (
            shapes[chosen[random.integers(len(chosen))]](random) * radius * np.exp(spread * random.standard_normal())
        )
        outline = outline * heading * np.exp(1j * wander * random.standard_normal())
        places = 0.75 * np.sqrt(random.random(8)) * np.exp(2j * np.pi * random.random(8))
        rows, columns = np.nonzero(_filled(outline, _ROUGH))
        shifts = (np.c_[places.imag, places.real] * _ROUGH / 2).round().astype(int)
        clashes = taken[(rows + shifts[:, :1]).clip(0, _ROUGH - 1), (columns + shifts[:, 1:]).clip(0, _ROUGH - 1)]
        for place in places[~clashes.any(axis=1)][:1]:
            ImageDraw.Draw(canvas).polygon(_pixels(outline + place, size), 255)
            taken |= _filled(outline + place, _ROUGH, int(gap))
            left -= 1
        if not left:
            break
    return canvas


def _cells(size: int, random: Random) -> Image.Image:
    from scipy.spatial import Voronoi

    seeds, choices = [0.7 * np.sqrt(random.random()) * _direction(random)], random.integers(2, 12)
    for _ in range(random.integers(5, 22)):  # the farthest of a few, for cells of like size
        candidates = 0.72 * np.sqrt(random.random(choices)) * np.exp(2j * np.pi * random.random(choices))
        seeds.append(candidates[np.abs(candidates[:, None] - seeds).min(axis=1).argmax()])
    points = np.r_[seeds, 5 * _AROUND[::16]]
    diagram = Voronoi(np.c_[points.real, points.imag])
    corners = diagram.vertices @ [1, 1j]
    stretch, bend = (random.choice([0, 0, most]) * random.random() * _direction(random) for most in (0.35, 0.1))
    wave, wall = 6 * _direction(random), random.uniform(0.025, 0.075)

    canvas = Image.new("L", (size, size))
    draw = ImageDraw.Draw(canvas)
    draw.polygon(_pixels(random.uniform(0.68, 0.82) * _wobbly(random, 0.05 * random.random()), size), 255)

    def warped(line: Array) -> list[float]:
        return _pixels(line + stretch * line.conj() + bend * np.sin((line * wave).real), size)

    for ridge in diagram.ridge_vertices:
        if min(ridge) >= 0:
            width = round(size / 2 * wall * random.uniform(0.75, 1.25))
            draw.line(warped(np.linspace(corners[ridge[0]], corners[ridge[1]], 12 if bend else 2)), 0, width)
    for region in diagram.point_region[: len(seeds)][random.random(len(seeds)) < random.choice([0, 0, 0.3])]:
        draw.polygon(warped(corners[diagram.regions[region]]), 0)
    return canvas


def _maze(size: int, random: Random) -> Image.Image:
    coarse = Image.fromarray(random.standard_normal(random.integers(6, 14, 2), np.float32))
    field = np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC).rotate(360 * random.random()))
    holes = np.abs(field) > random.uniform(0.2, 0.6) if random.random() < 0.4 else field > random.uniform(0, 0.7)
    return Image.fromarray(np.uint8(255) * (holes & _filled(random.uniform(0.7, 0.82) * _wobbly(random, 0.04), size)))


def _circle(random: Random) -> Array:
    return _AROUND


def _ellipse(random: Random) -> Array:
    return _squeezed(_wobbly(random, 0.06 * random.random()), random.uniform(0.45, 0.95))


def _blob(random: Random) -> Array:
    return _squeezed(_wobbly(random, random.uniform(0.08, 0.4)), random.uniform(0.5, 1))


def _slab(random: Random) -> Array:
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    corners += 0.25 * random.random() * (random.standard_normal(4) + 1j * random.standard_normal(4))
    return _squeezed(corners + random.uniform(-0.35, 0.35) * corners.imag, random.uniform(0.25, 0.8))


def _polygon(random: Random) -> Array:
    count = random.integers(3, 8)
    turns = (np.arange(count) + random.uniform(-0.3, 0.3, count)) / count
    return random.uniform(0.7, 1.3, count) * np.exp(2j * np.pi * turns)


def _cross(random: Random) -> Array:
    arms, half = random.choice([3, 4, 4, 5]), random.uniform(0.18, 0.4)
    ends = random.uniform(0.9, 1.5, (arms, 1)) * [1, 1, 0] + half * np.array([-1j, 1j, 1j + 1 / np.tan(np.pi / arms)])
    return (ends * np.exp(2j * np.pi * np.arange(arms) / arms)[:, None]).ravel()


def _worm(random: Random) -> Array:
    along = np.linspace(-1, 1, 24)
    heading = np.exp(1j * (random.uniform(-1.5, 1.5) * along + random.uniform(-1.5, 1.5) * along**2))
    spine, side = np.cumsum(heading) * random.uniform(0.1, 0.2), 1j * heading * random.uniform(0.15, 0.4)
    return np.r_[spine + side, (spine - side)[::-1]] - spine.mean()


def _wobbly(random: Random, amount: float) -> Array:
    orders = np.arange(2, 8)[:, None]
    waves = (random.standard_normal((6, 2)) @ [[1], [1j]]) * _AROUND**orders / orders
    return _AROUND * np.exp(amount * waves.real.sum(axis=0))


def _squeezed(outline: Array, ratio: float) -> Array:
    return outline.real + 1j * ratio * outline.imag


def _direction(random: Random) -> complex:
    return complex(np.exp(2j * np.pi * random.random()))


def _pixels(outline: Array, size: int) -> list[float]:
    return ((outline + 1 + 1j) * size / 2).view(float).tolist()


def _filled(outline: Array, size: int, margin: int = 0) -> Array:
    canvas, points = Image.new("L", (size, size)), _pixels(np.r_[outline, outline[:1]], size)
    ImageDraw.Draw(canvas).polygon(points, 1)
    if margin:
        ImageDraw.Draw(canvas).line(points, 1, margin)
    return np.asarray(canvas) > 0
