import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomoloom.addresses.address import Address, address_in, without_secrets

SECRETS = st.text("abcXYZ09/+=@:%-", min_size=1).map("k{}".format)


@given(SECRETS, SECRETS)
def test_the_text_of_an_address_has_no_credentials(password, signature):
    password = password.replace("@", "") if "/" in password else password  # with both, nothing tells where it ends
    signature = signature.replace("@", "%40")
    address = Address(f"https://me:{password}@localhost:8443/a/scan.h5?sig={signature}")
    assert address == "https://localhost:8443/a/scan.h5"
    assert address.login == f"me:{password}"
    assert address.query == f"sig={signature}"


def test_an_at_sign_in_a_name_is_no_login():
    assert Address("https://localhost:8443/part@80kV.h5").key == "part@80kV.h5"
    assert Address("s3://lab/part@80kV.h5").host == "lab"


def test_only_web_addresses_have_percent_escapes():
    assert Address("https://localhost/a%20b.h5").key == "a b.h5"
    assert Address("s3://lab/a%20b.h5").key == "a%20b.h5"


def test_an_address_survives_being_made_a_path_or_sent_to_a_worker():
    address = pickle.loads(pickle.dumps(address_in(Path("https://me:word@localhost/scan.h5?sig=1"))))
    assert address == "https://localhost/scan.h5"
    assert address.login == "me:word"


@pytest.mark.parametrize("value", ["C:/scans/a.h5", "scans/a?.h5", "ratio: 1/2", 3, None])
def test_other_values_stay_as_they_are(value):
    assert without_secrets({"a": [value]}) == {"a": [value]}
