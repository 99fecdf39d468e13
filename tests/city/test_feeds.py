import zipfile

import pytest

from fedmaas.city.building import archive
from fedmaas.errors import InputError

# Stops on the equator, 0.05 degrees (5.6 km) apart except B, which is a quarter of the way to C.
FEED = {
    "stops.txt": "stop_id,stop_name,stop_lat,stop_lon,zone_id\n"
    "A,Airport,0,0,1\nB,Bay,0,0.025,1\nC,Centre,0,0.1,2\nD,Docks,0.05,0.1,2\n",
    "routes.txt": "route_id,route_short_name,route_type\nred,Red,1\nblue,Blue,1\n",
    "trips.txt": "route_id,service_id,trip_id\nred,week,r\nblue,week,b\nred,gala,fast\n",
    "stop_times.txt": "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n"
    "r,23:50:00,23:50:00,A,1\nr,24:10:00,24:10:00,C,10\nr,,,B,2\n"
    "b,6:00:00,6:00:00,C,1\nb,6:08:00,6:08:00,D,2\n"
    "fast,8:00:00,8:00:00,A,1\nfast,8:01:00,8:01:00,C,2\n",
    "frequencies.txt": "trip_id,start_time,end_time,headway_secs\n"
    "r,23:00:00,26:00:00,600\nb,06:00:00,08:00:00,360\n",
    "calendar_dates.txt": "service_id,date,exception_type\n"
    "week,20240102,1\nweek,20240103,1\ngala,20240106,1\n",
}
FLAT = "fare_id,price,currency_type,transfers\nflat,3,EUR,\n"
TRANSIT_ONLY = {"street_modes": [], "subway.boarding_minutes": 0}


@pytest.fixture
def feed(tmp_path):
    def zipped(name="feed.zip", **changes):
        files = FEED | {f"{file}.txt": text for file, text in changes.items()}
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as opened:
            for file, text in files.items():
                if text is not None:
                    opened.writestr(f"export/{file}", text)
        return [tmp_path / name]

    return zipped


def test_a_ride_takes_half_a_headway_and_its_time_on_an_ordinary_day(build, feed, journey):
    city = build(TRANSIT_ONLY, gtfs=feed())
    assert journey(city, "A", "C").time == 5 + 20
    assert journey(city, "A", "B").time == 5 + 5
    assert journey(city, "A", "C").seats == 1_000 * 15 / 10
    assert "dropped 1 trips of other days" in build.notes
    assert "standard fare of 2.75 applies" in build.notes


@pytest.mark.parametrize(("transfers", "price"), [("", 3), ("0", 6)])
def test_a_change_of_line_waits_again_and_pays_as_the_feed_says(
    build, feed, journey, transfers, price
):
    city = build(TRANSIT_ONLY, gtfs=feed(fare_attributes=FLAT.replace("EUR,", f"EUR,{transfers}")))
    found = journey(city, "A", "D", (1, 0, 1))
    assert (found.time, found.price) == (5 + 20 + 3 + 8, price)


def test_a_change_of_provider_pays_again(build, feed, journey):
    routes = FEED["routes.txt"].replace("Blue,1", "Blue,4")
    found = journey(build(TRANSIT_ONLY, gtfs=feed(fare_attributes=FLAT, routes=routes)), "A", "D")
    assert (found.modes, found.price) == (["subway", "ferry"], 6)


def test_zone_fares_grow_with_the_zones_crossed(build, feed, journey):
    gtfs = feed(
        fare_attributes="fare_id,price,currency_type,transfers\none,2,EUR,\ntwo,5,EUR,\n",
        fare_rules="fare_id,origin_id,destination_id\none,1,1\none,2,2\ntwo,1,2\n",
    )
    city = build(TRANSIT_ONLY, gtfs=gtfs)
    assert [journey(city, *ends).price for ends in ("AB", "AC", "BC", "CD")] == [2, 5, 5, 2]


def test_a_fare_for_the_zones_passed_needs_all_of_them(build, feed, journey):
    gtfs = feed(
        fare_attributes="fare_id,price,currency_type\ninner,2,EUR\nouter,3,EUR\nboth,5,EUR\n",
        fare_rules="fare_id,contains_id\ninner,1\nouter,2\nboth,1\nboth,2\n",
    )
    city = build(TRANSIT_ONLY, gtfs=gtfs)
    assert [journey(city, *ends).price for ends in ("AB", "AC", "BC", "CD")] == [2, 5, 5, 3]


def test_a_dear_fare_for_leaving_where_one_entered_is_not_charged_to_all(build, feed, journey):
    gtfs = feed(
        stops=FEED["stops.txt"].replace("0.025,1", "0.025,3"),
        fare_attributes="fare_id,price,currency_type\nround,7,EUR\nnear,2,EUR\nfar,4,EUR\n",
        fare_rules="fare_id,origin_id,destination_id\nround,1,1\nnear,1,3\nfar,1,2\n",
    )
    city = build(TRANSIT_ONLY, gtfs=gtfs)
    assert [journey(city, *ends).price for ends in ("AB", "AC")] == [2, 4]


def test_a_ride_ends_on_arrival_and_not_after_the_layover(build, feed, journey):
    times = FEED["stop_times.txt"].replace("6:08:00,6:08:00", "6:08:00,6:30:00")
    assert journey(build(TRANSIT_ONLY, gtfs=feed(stop_times=times)), "C", "D").time == 3 + 8


def test_a_stop_without_pickup_cannot_be_boarded(build, feed, journey):
    times = FEED["stop_times.txt"].replace("sequence", "sequence,pickup_type")
    city = build(TRANSIT_ONLY, gtfs=feed(stop_times=times.replace("B,2", "B,2,1")))
    assert (journey(city, "A", "B").modes, journey(city, "B", "C").modes) == (["subway"], [])


def test_a_weekly_calendar_gives_way_to_its_exceptions(build, feed):
    calendar = (
        "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n"
        "week,1,1,1,1,1,0,0,20240101,99991231\n"
    )
    holiday = "service_id,date,exception_type\nweek,20240101,2\n"
    build(gtfs=feed(calendar=calendar, calendar_dates=holiday))
    assert "Tuesday 2024-01-02" in build.notes


def test_a_feed_alone_gets_street_modes_people_and_demand(build, feed):
    city = build(gtfs=feed())
    assert {"taxi", "subway"} <= set(city.network().providers)
    assert len(city.demand.trips) == 4 * 3
    assert city.profiles.counts.sum() == 3_238
    assert city.labels[city.network().places.index("D")] == "Docks"


def test_stops_merge_until_there_are_few_enough_places(build, feed):
    build({"stations.most": 3}, gtfs=feed())
    assert "made 3 places of 4 stations" in build.notes


def test_two_feeds_may_use_the_same_ids(build, feed):
    elsewhere = FEED["stops.txt"].replace(",0,", ",1,", 1).replace("Airport", "Abbey")
    city = build(gtfs=feed() + feed("other.zip", stops=elsewhere))
    assert {"A", "A (2)"} <= set(city.network().places)
    assert {"subway", "subway (2)"} <= set(city.network().providers)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stops": None}, "needs stops.txt"),
        ({"calendar_dates": None}, "runs on any day"),
        ({"stop_times": FEED["stop_times.txt"].replace("6:08:00", "6h08")}, "HH:MM:SS"),
        ({"stops": FEED["stops.txt"].replace("0.05,", "95,")}, "stops.txt in .*row 5, .*stop_lat"),
        ({"fare_attributes": FLAT + "other,1,USD,\n"}, "EUR and USD"),
    ],
)
def test_a_broken_feed_is_explained(build, feed, changes, message):
    with pytest.raises(InputError, match=message):
        build(gtfs=feed(**changes))


def test_an_archive_past_the_limit_is_refused_unread(build, feed):
    [path] = feed()
    with zipfile.ZipFile(path, "a") as opened:
        opened.writestr("shapes.txt", "")
        opened.getinfo("shapes.txt").file_size = archive.MAX_UNPACKED
    with pytest.raises(InputError, match="past the limit of 2 GB"):
        build(gtfs=[path])


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as opened:
        opened.writestr(f"../..{tmp_path}/stops.txt", "x")
    with archive.unpacked(tmp_path / "a.zip", lambda name: True) as folder:
        assert [path.name for path in folder.iterdir()] == ["stops.txt"]
    assert not (tmp_path / "stops.txt").exists()


def test_caltrain_charges_its_published_fares(build, journey, data):
    city = build({"street_modes": []}, gtfs=[data / "gtfs/caltrain.zip"])
    place = {
        label: place
        for label, place in zip(city.labels, city.links.places, strict=True)
        if "@" not in place
    }
    found = journey(
        city, place["San Francisco Caltrain"], place["San Jose Diridon Caltrain"], (1, 1, 1)
    )
    assert found.price == 9.75
    assert 60 < found.time < 110
