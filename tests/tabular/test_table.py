from tempfile import TemporaryFile

from service.tabular.table import StoredTable


def test_a_table_in_a_file_is_read_again_and_again_and_then_closed(read):
    file = TemporaryFile()  # noqa: SIM115
    read("n,city / 1,Oslo / 2,Rome / ,Oslo").write_parquet(file)
    file.flush()
    table = StoredTable(file).with_kinds({"n": "categorical"})
    for _ in range(2):
        assert table.select().frame.rows() == [("1", "Oslo"), ("2", "Rome"), (None, "Oslo")]
        assert table.rows(1, 1) == [{"n": 2, "city": "Rome"}]
    del table
    assert file.closed
