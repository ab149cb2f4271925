/*
 * row_group.c
 *		The stored format of a row group, and the clock that puts row groups in order.
 *
 * A row group's data is some marks, and then each column of each row in the codec's portable form.
 * A mark begins with a byte that begins no value, so a reader knows where the marks end.
 *
 *	MARK_ENCODING	a byte: the database's encoding, which a dump and restore may change
 *	MARK_PIECE		a LargeRowId: the rest is the next piece of that row's values
 *
 * A row may be larger than any one bytea can be, so a large one is cut into pieces. The last piece
 * has a row count of 1 and the others of 0. One command writes them all, so a snapshot sees all of
 * them or none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "stream/capture/row_group.h"

#define MARK_ENCODING CODEC_FIRST_FREE_TAG
#define MARK_PIECE (CODEC_FIRST_FREE_TAG + 1)

/* Tells apart the pieces of rows that were written at the same time. */
typedef struct LargeRowId
{
	int64 first_arrival;
	int64 pid;
} LargeRowId;

typedef struct LargeRow
{
	LargeRowId id;
	char *data;
	Size length;
	Size capacity;
} LargeRow;

/*
 * The clock orders the row groups of different sessions. A sequence would change what lastval()
 * returns to the application, and cannot be used on a read-only subscriber. A session's own row
 * groups keep their order even if the clock stands still or is set back.
 */
static int64
next_arrival(void)
{
	static int64 last;
	int64 now = GetCurrentTimestamp();

	last = Max(now, last + 1);
	return last;
}

void
row_group_begin(RowGroup *group)
{
	const uint8 mark[] = {MARK_ENCODING, (uint8) GetDatabaseEncoding()};

	*group = (RowGroup){.arrival = next_arrival(), .command = GetCurrentCommandId(true)};
	initStringInfo(&group->data);
	group->data.len = VARHDRSZ;
	bytes_write(&group->data, mark, sizeof(mark));
}

/* "row_id" must be 0 for a row's first piece, which sets it for the others. */
void
row_group_begin_piece(RowGroup *group, int64 *row_id)
{
	row_group_begin(group);
	if (*row_id == 0)
		*row_id = group->arrival;
	appendStringInfoChar(&group->data, MARK_PIECE);
	bytes_write(&group->data, &(LargeRowId){*row_id, MyProcPid}, sizeof(LargeRowId));
}

static bool
take_mark(ByteReader *data, char mark)
{
	if (data->next == data->end || *data->next != mark)
		return false;
	data->next++;
	return true;
}

static LargeRow *
find_large_row(RowGroupReader *reader, LargeRowId id)
{
	LargeRow *row;
	ListCell *lc;

	foreach(lc, reader->large_rows)
	{
		row = lfirst(lc);
		if (row->id.first_arrival == id.first_arrival && row->id.pid == id.pid)
			return row;
	}
	row = palloc(sizeof(LargeRow));
	*row = (LargeRow){.id = id, .data = palloc(0)};
	reader->large_rows = lappend(reader->large_rows, row);
	return row;
}

static void
read_piece(RowGroupReader *reader, bool is_last, int encoding, ByteReader data)
{
	LargeRowId id;
	LargeRow *row;
	Size length;

	bytes_read(&data, &id, sizeof(id));
	row = find_large_row(reader, id);
	length = (Size) (data.end - data.next);
	if (length > row->capacity - row->length)
	{
		row->capacity = row->length + Max(length, row->length / 4);
		row->data = repalloc_huge(row->data, row->capacity);
	}
	bytes_read(&data, row->data + row->length, length);
	row->length += length;
	if (!is_last)
		return;

	batch_add_encoded(reader->batch, 1, encoding, (ByteReader){row->data, row->data + row->length});
	reader->large_rows = list_delete_ptr(reader->large_rows, row);
	pfree(row->data);
	pfree(row);
}

/* "data" is without the bytea's header. */
void
row_group_read(RowGroupReader *reader, int32 rows, ByteReader data)
{
	int encoding = reader->default_encoding;

	if (take_mark(&data, MARK_ENCODING))
		encoding = (uint8) *bytes_take(&data, 1);
	if (rows < 0 || rows > ROW_GROUP_MAX_ROWS || !PG_VALID_BE_ENCODING(encoding))
		codec_report_corrupt();

	if (take_mark(&data, MARK_PIECE))
		read_piece(reader, rows > 0, encoding, data);
	else
		batch_add_encoded(reader->batch, rows, encoding, data);
}
