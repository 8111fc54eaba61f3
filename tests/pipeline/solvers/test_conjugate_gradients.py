import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import cg

import beads
from tomoloom.solvers import solve_linear


def system(seed, is_complex=False):
    """A positive definite matrix whose diagonal varies widely, and a right side."""
    random = np.random.default_rng(seed)
    root = random.standard_normal((60, 20))
    if is_complex:
        root = root + 1j * random.standard_normal(root.shape)
    root *= np.geomspace(1, 30, 20)
    return root.conj().T @ root, root[0]


@given(st.integers(0, 99), st.booleans(), st.booleans())
def test_the_iterates_are_scipys(seed, is_complex, is_preconditioned):
    Q, b = system(seed, is_complex)
    inverse_diagonal = 1 / np.diag(Q).real if is_preconditioned else None
    expected, _ = cg(Q, b, rtol=0, maxiter=6, M=np.diag(inverse_diagonal) if is_preconditioned else None)
    found = solve_linear(lambda f: Q @ f, b, 6, preconditioner=inverse_diagonal)
    assert beads.error(found.f, expected) < 1e-9
    assert not found.converged


def test_it_stops_at_the_tolerance_of_the_residual():
    Q, b = system(0)
    found = solve_linear(lambda f: Q @ f, b, 500, tolerance=1e-6)
    assert found.converged
    assert len(found.changes) < 100
    assert beads.error(Q @ found.f, b) < 1e-6


def test_a_right_side_of_zero_gives_zero():
    Q, b = system(0)
    assert not solve_linear(lambda f: Q @ f, 0 * b, 10).f.any()
