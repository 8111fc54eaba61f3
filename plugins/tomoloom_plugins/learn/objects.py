"""Random objects to train on. Each is drawn on the square from -1 to 1, where a point is the complex number x + i y.

The discs' ranges are plain choices, made with those of the Helsinki Tomography Challenge in view.
`python benchmarks/learned.py helsinki` scores the weights that they trained.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tomoloom import Array
from tomoloom_plugins.learn.outlines import CIRCLE, SHAPES, Random, direction, wobbly

# Those of the DIVal benchmark (Leuschner et al.).
_MEAN_ELLIPSES = 40
_MOST_ELLIPSES = 70
_MEAN_RADIUS = 0.2

_LEAST_PEAK = 1e-9  # so that an empty image is not divided by zero
_HOLE = 255  # a hole's gray value on a canvas
_HOLE_AFTER_BLUR = 160  # over half of that, so blurring rounds a hole's corners and shrinks it a little
_COARSE_SIZE = 96  # pixels across, for telling whether holes touch
_HOLES_TRIED = 24
_PLACES_TRIED = 8  # for each hole


def ellipses(size: int, random: Random) -> Array:
    """Overlapping ellipses with values from 0 to 1, as in the DIVal benchmark."""
    x = np.linspace(-1, 1, size).astype(np.float32)
    y = x[:, None]
    image = np.zeros((size, size), np.float32)
    count = np.clip(random.poisson(_MEAN_ELLIPSES), 1, _MOST_ELLIPSES)
    for _ in range(count):
        a, b = random.exponential(_MEAN_RADIUS, 2).tolist()
        x0, y0 = random.uniform(-0.9, 0.9, 2).tolist()
        heading = direction(random)
        value = np.float32(random.uniform(-0.4, 1))
        along = heading.real * (x - x0) + heading.imag * (y - y0)
        across = heading.real * (y - y0) - heading.imag * (x - x0)
        image[(along / a) ** 2 + (across / b) ** 2 <= 1] += value
    image[image != 0] -= image.min()
    return image / max(image.max(), _LEAST_PEAK)


def disc(size: int, random: Random) -> Array:
    """A disc that nearly fills the square, with holes: scattered shapes, cells between walls, or a maze."""
    patterns = [_scattered, _cells, _maze]
    pattern = patterns[random.choice(len(patterns), p=[0.55, 0.38, 0.07])]
    canvas = pattern(size, random)
    blur = size * random.uniform(0.001, 0.014)
    is_hole = np.asarray(canvas.filter(ImageFilter.GaussianBlur(blur))) > _HOLE_AFTER_BLUR

    center = point_within(0.045, random)
    oval = point_within(0.003, random)  # how far it is from round, and in which direction
    radius = random.uniform(0.905, 0.93)
    axis = np.linspace(-1 + 1 / size, 1 - 1 / size, size, dtype=np.float32)
    x = axis - center.real
    y = axis[:, None] - center.imag
    squared = (1 + oval.real) ** 2 * x**2 + (1 - oval.real) ** 2 * y**2 + 4 * oval.imag * x * y
    pixels_inside = (radius - np.sqrt(squared, dtype=np.float32)) * (size / 2)
    return np.where(is_hole, 0, np.clip(pixels_inside + 0.5, 0, 1))


def _scattered(size: int, random: Random) -> Image.Image:
    """Holes of one or a few shapes, which keep away from each other and from the rim."""
    canvas = Image.new("L", (size, size))
    taken = ~filled(random.uniform(0.76, 0.86) * CIRCLE, _COARSE_SIZE)
    shape_count = random.choice([1, 1, 1, 2, 7])
    shapes = [list(SHAPES)[number] for number in random.choice(len(SHAPES), shape_count, p=list(SHAPES.values()))]
    radius = np.exp(random.uniform(np.log(0.1), np.log(0.28)))
    radius_spread = random.uniform(0, 0.35)
    gap = int(random.integers(2, 7))
    heading = direction(random)
    heading_spread = random.choice([0.15, 3])
    missing = random.integers(3, 18)
    for _ in range(_HOLES_TRIED):
        outline = shapes[random.integers(len(shapes))](random)
        outline = outline * radius * np.exp(radius_spread * random.standard_normal())
        outline = outline * heading * np.exp(1j * heading_spread * random.standard_normal())
        place = _free_place(outline, taken, random)
        if place is None:
            continue
        ImageDraw.Draw(canvas).polygon(_pixels(outline + place, size), _HOLE)
        taken |= filled(outline + place, _COARSE_SIZE, gap)
        missing -= 1
        if not missing:
            break
    return canvas


def _free_place(outline: Array, taken: Array, random: Random) -> complex | None:
    """The first of a few random places at which the outline covers nothing that is taken."""
    rows, columns = np.nonzero(filled(outline, _COARSE_SIZE))
    last = _COARSE_SIZE - 1
    for place in _points_within(0.75, _PLACES_TRIED, random):
        down = round(place.imag * _COARSE_SIZE / 2)
        right = round(place.real * _COARSE_SIZE / 2)
        if not taken[(rows + down).clip(0, last), (columns + right).clip(0, last)].any():
            return place
    return None


def _cells(size: int, random: Random) -> Image.Image:
    """One large hole with the walls of a warped Voronoi diagram across it. Some cells may be solid."""
    from scipy.spatial import Voronoi

    seeds = _spread_points(random)
    far_away = 5 * CIRCLE[::16]  # these four close the outer cells
    points = np.r_[seeds, far_away]
    diagram = Voronoi(np.c_[points.real, points.imag])
    corners = diagram.vertices @ [1, 1j]
    stretch = random.choice([0, 0, 0.35]) * random.random() * direction(random)
    bend = random.choice([0, 0, 0.1]) * random.random() * direction(random)
    wave = 6 * direction(random)
    wall = random.uniform(0.025, 0.075)

    def warped(line: Array) -> list[float]:
        return _pixels(line + stretch * line.conj() + bend * np.sin((line * wave).real), size)

    canvas = Image.new("L", (size, size))
    draw = ImageDraw.Draw(canvas)
    rim = random.uniform(0.68, 0.82) * wobbly(random, amount=0.05 * random.random())
    draw.polygon(_pixels(rim, size), _HOLE)
    points_per_wall = 12 if bend else 2
    for start, end in diagram.ridge_vertices:
        if start >= 0 and end >= 0:  # the others run to infinity
            width = round(size / 2 * wall * random.uniform(0.75, 1.25))
            draw.line(warped(np.linspace(corners[start], corners[end], points_per_wall)), 0, width)
    is_solid = random.random(len(seeds)) < random.choice([0, 0, 0.3])
    for region in diagram.point_region[: len(seeds)][is_solid]:
        draw.polygon(warped(corners[diagram.regions[region]]), 0)
    return canvas


def _spread_points(random: Random) -> list[complex]:
    """Each is the farthest of a few candidates from those before it, which gives cells of like size."""
    points = [point_within(0.7, random)]
    candidate_count = int(random.integers(2, 12))
    for _ in range(random.integers(5, 22)):
        candidates = _points_within(0.72, candidate_count, random)
        distances = np.abs(candidates[:, None] - points).min(axis=1)
        points.append(candidates[distances.argmax()])
    return points


def _maze(size: int, random: Random) -> Image.Image:
    """Holes wherever a smooth random field is high, or far from zero."""
    coarse = Image.fromarray(random.standard_normal(random.integers(6, 14, 2), np.float32))
    field = np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC).rotate(360 * random.random()))
    if random.random() < 0.4:
        is_hole = np.abs(field) > random.uniform(0.2, 0.6)
    else:
        is_hole = field > random.uniform(0, 0.7)
    rim = random.uniform(0.7, 0.82) * wobbly(random, amount=0.04)
    return Image.fromarray(np.where(is_hole & filled(rim, size), _HOLE, 0).astype(np.uint8))


def point_within(radius: float, random: Random) -> complex:
    return radius * np.sqrt(random.random()) * direction(random)


def _points_within(radius: float, count: int, random: Random) -> Array:
    return radius * np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count))


def _pixels(outline: Array, size: int) -> list[float]:
    """As Pillow takes them: x, y, x, y and so on."""
    return ((outline + 1 + 1j) * size / 2).view(float).tolist()


def filled(outline: Array, size: int, margin: int = 0) -> Array:
    """The pixels within an outline, and those under a line of the margin's width along it."""
    canvas = Image.new("L", (size, size))
    points = _pixels(np.r_[outline, outline[:1]], size)
    ImageDraw.Draw(canvas).polygon(points, 1)
    if margin:
        ImageDraw.Draw(canvas).line(points, 1, margin)
    return np.asarray(canvas) > 0
