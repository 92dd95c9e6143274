import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.export_settings import ExportSettings, Shard


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 60), st.integers(1, 70), st.integers(0, 1))
def test_shards_counted_from_zero_or_one_cover_each_view_once(views, count, first):
    shards = [Shard.parse(f"{index}/{count}") for index in range(first, first + count)]
    shares = [shard.share(list(range(views))) for shard in shards]
    assert sorted(view for share in shares for view in share) == list(range(views))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.parametrize("typed", ["1/4", " 1 / 4 ", "01/04", "1 of 4", "1/4\r"])
def test_what_people_type_is_accepted(typed):
    assert Shard.parse(typed) == Shard(1, 4)


@pytest.mark.parametrize("typed", ["5/4", "-1/4", "0/0", "3", "/4", "a/b", "1.5/4", "1/999999"])
def test_anything_else_is_told_the_range(typed):
    with pytest.raises(NerfLabError, match="from 0 to"):
        ExportSettings(shard=typed)
