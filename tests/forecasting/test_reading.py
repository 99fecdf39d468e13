import duckdb
import numpy as np
import pytest

from fedmaas.errors import InputError
from fedmaas.forecasting.reading import read_demand
from fedmaas.forecasting.settings import Source

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(*lines, covariates=(), interval=None, **source):
        (path := tmp_path / "demand.csv").write_text("\n".join(lines))
        return read_demand("taxi", path, Source(**source), covariates, interval)

    return read


def same(demand, counts):
    return np.array_equal(demand.counts, counts, equal_nan=True)


def hours(day, *rows):
    return [f"{day} {hour:02}:00,{rest}" for hour, rest in rows]


def test_wide_long_and_parquet_tables_agree_and_keep_gaps_missing(read, tmp_path):
    wide = read("time,10,9", *hours("2024-01-01", (3, "4,0"), (0, "1,0"), (1, ",0")))
    rows = (0, "9,0"), (3, "10,4"), (1, "9,0"), (0, "10,1"), (3, "9,0")
    long = read("ds,unique_id,y", *hours("2024-01-01", *rows))
    duckdb.read_csv(str(tmp_path / "demand.csv")).to_parquet(str(tmp_path / "demand.parquet"))
    parquet = read_demand("taxi", tmp_path / "demand.parquet", Source())
    for demand in (wide, long, parquet):
        assert (demand.series, demand.interval) == (("9", "10"), 3600)
        assert demand.start == np.datetime64("2024-01-01")
        assert same(demand, [[0, 0, NAN, 0], [1, NAN, NAN, 4]])


def test_a_long_table_may_leave_out_its_zeros(read, caplog):
    lines = "ds,zone,n", *hours("2024-01-01", (0, "a,1"), (1, "a,"), (2, "a,3"), (4, "a,2"))
    assert same(read(*lines, count_column="n"), [[1, NAN, 3, NAN, 2]])
    assert "absent_is_zero" in caplog.text
    assert same(read(*lines, count_column="n", absent_is_zero=True), [[1, NAN, 3, 0, 2]])


@pytest.mark.parametrize("zone", ["", "America/New_York"])
def test_the_hour_that_autumn_repeats_is_added_up(read, zone):
    rows = hours("2019-11-03", (0, 5), (1, 3), (1, 4), (2, 6))
    assert same(read("time,a", *rows, timezone=zone), [[5, 7, 6]])


def test_the_hour_that_spring_skips_is_missing_even_if_written_as_zero(read):
    rows = hours("2019-03-10", (1, 5), (2, 0), (3, 6))
    assert same(read("time,a", *rows, timezone="America/New_York"), [[5, NAN, 6]])


def test_utc_times_are_put_on_the_named_clock(read):
    rows = [f"2019-11-03T0{hour}:00:00Z,{hour}" for hour in (4, 5, 6, 7)]
    demand = read("time,a", *rows, timezone="America/New_York")
    assert demand.start == np.datetime64("2019-11-03T00")
    assert same(demand, [[4, 11, 7]])


@pytest.mark.parametrize(
    ("rows", "source", "message"),
    [
        (
            hours("2019-06-12", (0, 1), (1, 1), (1, 2)),
            {},
            "2 counts for 2019-06-12 01:00:00 in series 'a'",
        ),
        (hours("2019-11-03", (0, 1), (1, 1), (1, 2)), {"timezone": "Europe/Paris"}, "2 counts"),
        (hours("2019-11-03", (0, 1), (1, 1), (1, 2), (1, 2)), {}, "3 counts"),
        (
            [*hours("2019-06-12", *enumerate("1111")), "2019-06-12 03:20,1"],
            {},
            "03:20:00 in series 'a' is off",
        ),
        ([*hours("2019-06-12", *enumerate("111")), "9019-06-12 03:00,1"], {}, "stray date"),
        (hours("2019-06-12", (0, 1), (1, -2)), {}, "row 3, column 'a'"),
        (hours("2019-06-12", (0, 1)), {}, "at least two days"),
        (hours("2019-06-12", (0, ""), (1, "")), {}, "no counts"),
        (hours("2019-06-12", (0, 1), (2, 1)), {"interval": 3600}, "every 7200 s"),
        (hours("2019-06-12", (0, 1), (1, 1)), {"series": ["b"]}, "no series 'b'"),
        ([], {}, "no rows"),
    ],
)
def test_what_is_ambiguous_is_refused_by_series_and_time(read, rows, source, message):
    with pytest.raises(InputError, match=message):
        read("time,a", *rows, **source)


def test_one_series_in_two_spellings_is_refused_unless_both_are_listed(read):
    lines = "ds,unique_id,y", *hours("2024-01-01", (0, "North,1"), (1, "north,2"))
    with pytest.raises(InputError, match="both 'North' and 'north'"):
        read(*lines)
    assert read(*lines, series=["North", "north"]).series == ("North", "north")


def test_rows_that_could_be_trips_or_counts_are_refused(read):
    with pytest.raises(InputError, match=r"count_column.*place_column"):
        read("time,zone,passengers", *hours("2024-01-01", (0, "a,1"), (1, "a,2")))


def test_covariates_may_run_past_the_counts(read):
    demand = read(
        "time,a,Rain", *hours("2024-01-01", (0, "1,0.5"), (1, "2,"), (2, ",3")), covariates=["rain"]
    )
    assert same(demand, [[1, 2]])
    assert np.array_equal(demand.covariates["rain"], [[0.5, NAN, 3]], equal_nan=True)
    demand.check_known_ahead(["rain"], 1)
    with pytest.raises(InputError, match="no 'rain' for 2024-01-01 03:00"):
        demand.check_known_ahead(["rain"], 2)


def test_trips_are_counted_without_strays_lost_days_or_the_unfinished_interval(read):
    trips = ["2008-12-31 23:10,x", *["2024-01-01 00:59,x"] * 60, *["2024-01-03 12:01,y"] * 70]
    demand = read(
        "left at,dock",
        *trips,
        "2024-01-04 00:05,y",
        "2024-01-04 00:06,y",
        interval=43_200,
        place_column="dock",
    )
    assert same(demand, [[60, 0, NAN, NAN, 0, 0], [0, 0, NAN, NAN, 0, 70]])


def test_a_folder_is_one_history(tmp_path):
    (tmp_path / "1.csv").write_text("\n".join(["time,a", *hours("2024-01-01", (0, 1), (1, 2))]))
    (tmp_path / "2.csv").write_text("\n".join(["time,b,a", *hours("2024-01-01", (2, "7,3"))]))
    assert same(read_demand("taxi", tmp_path, Source()), [[1, 2, 3], [NAN, NAN, 7]])


def test_a_month_of_tlc_trips_matches_counts_made_elsewhere(data):
    source = Source(series=["41", "74", "75", "166"])
    trips = read_demand("green", data / "trips/green_tripdata_2020-04.csv.gz", source)
    counted = read_demand("green", next(data.glob("demand/green_*")), source).before(720)
    assert (trips.start, trips.steps) == (counted.start, 720)
    assert np.abs(trips.counts - counted.counts).sum() < 0.002 * counted.counts.sum()
