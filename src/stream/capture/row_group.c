/*
 * row_group.c
 *		The stored format of a row group, and the clock that puts row groups in order.
 *
 * A row group's data is some marks, and then each column of each row in the codec's portable form.
 * A mark begins with a byte that begins no value, so a reader knows where the marks end.
 *
 *	MARK_ENCODING	a byte: the database's encoding, which a dump and restore may change
 *	MARK_HEADER		the kind, the transaction, and what else that kind has in a GroupHeader
 *	MARK_PIECE		a LargeRowId: the rest is the next piece of that row's values
 *
 * Inserted rows are packed, so that a writer has less to store. So are deleted ones, if the header
 * asks for it. Version 0.1.0 wrote no marks, packed nothing, and captured only inserts.
 *
 * An update is stored as one row of twice the width, its old values and then its new ones, in a
 * group of kind GROUP_OLD. So nothing can part the two. It is read as two groups.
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
#define MARK_HEADER (CODEC_FIRST_FREE_TAG + 2)

/* In the byte of the kind. */
#define FLAG_ATTACHED 0x80
#define FLAG_PACKED 0x40

#define PID_BITS 22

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
int64
row_group_next_arrival(void)
{
	static int64 last;
	int64 now = GetCurrentTimestamp();

	last = Max(now, last + 1);
	return last;
}

/*
 * A transaction ID would not do, since a dump takes an inbox to a cluster that has used the same
 * ones. This number comes again only if one PID begins to capture in the same microsecond of a
 * cycle of 50 days.
 */
int64
row_group_new_transaction(void)
{
	return (int64) (((uint64) row_group_next_arrival() << PID_BITS) ^ (uint64) MyProcPid);
}

static bool
has_span(GroupKind kind)
{
	return kind == GROUP_PURGED_SPAN || kind == GROUP_TOUCHED_SPAN;
}

/* The group arrives now, and has no rows yet, whatever "header" says. */
void
row_group_begin(RowGroup *group, const GroupHeader *header)
{
	bool is_packed = row_group_packs(header);
	const uint8 marks[] = {MARK_ENCODING, (uint8) GetDatabaseEncoding(), MARK_HEADER,
						   (uint8) (header->kind | (header->is_attached ? FLAG_ATTACHED : 0) |
									(is_packed ? FLAG_PACKED : 0))};
	StringInfo data = &group->data;

	*group = (RowGroup){.header = *header, .command = GetCurrentCommandId(true)};
	group->header.arrival = row_group_next_arrival();
	group->header.rows = 0;
	group->header.is_packed = is_packed;
	initStringInfo(data);
	data->len = VARHDRSZ;
	bytes_write(data, marks, sizeof(marks));
	bytes_write(data, &header->transaction, sizeof(int64));
	if (header->kind == GROUP_DELETED)
	{
		appendStringInfoChar(data, (char) header->mode);
		bytes_write(data, &header->statement, sizeof(int64));
	}
	else if (has_span(header->kind))
		bytes_write(data, &header->span, sizeof(Span));
}

/* "row_id" must be 0 for a row's first piece, which sets it for the others. */
void
row_group_begin_piece(RowGroup *group, const GroupHeader *header, int64 *row_id)
{
	row_group_begin(group, header);
	if (*row_id == 0)
		*row_id = group->header.arrival;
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

/* Reads the marks, but for MARK_PIECE. Leaves "encoding" as it is if they name none. */
static GroupHeader
read_header(ByteReader *data, int *encoding)
{
	GroupHeader header = {.kind = GROUP_INSERTED, .span = EMPTY_SPAN};
	uint8 kind;

	if (take_mark(data, MARK_ENCODING))
		*encoding = (uint8) *bytes_take(data, 1);
	if (!take_mark(data, MARK_HEADER))
		return header;

	kind = (uint8) *bytes_take(data, 1);
	header.kind = kind & ~(FLAG_ATTACHED | FLAG_PACKED);
	header.is_packed = (kind & FLAG_PACKED) != 0;
	header.is_attached = (kind & FLAG_ATTACHED) != 0;
	bytes_read(data, &header.transaction, sizeof(int64));
	if (header.kind == GROUP_DELETED)
	{
		header.mode = (uint8) *bytes_take(data, 1);
		bytes_read(data, &header.statement, sizeof(int64));
	}
	else if (has_span(header.kind))
		bytes_read(data, &header.span, sizeof(Span));
	if (header.kind >= GROUP_KINDS || header.kind == GROUP_NEW || header.mode > DELETES_CORRECT)
		codec_report_corrupt();
	return header;
}

/*
 * The header, without its arrival and rows. "first_piece" is when the large row began to arrive of which
 * the group is a piece, or else PG_INT64_MAX. Needs only the first ROW_GROUP_MAX_MARKS bytes.
 */
GroupHeader
row_group_peek(ByteReader data, int64 *first_piece)
{
	int encoding;
	GroupHeader header = read_header(&data, &encoding);
	LargeRowId id = {PG_INT64_MAX};

	if (take_mark(&data, MARK_PIECE))
		bytes_read(&data, &id, sizeof(id));
	*first_piece = id.first_arrival;
	return header;
}

static void
offer_rows(RowGroupReader *reader, GroupHeader header, int encoding, ByteReader data)
{
	bool is_update = header.kind == GROUP_OLD;
	RowChoice all = header.is_packed ? EVERY_PACKED_ROW : EVERY_ROW;

	if (reader->filter(&header, reader->context) && header.rows > 0)
		batch_add_encoded(reader->batch, header.rows, is_update ? FIRST_OF_PAIR : all, encoding,
						  data);
	header.kind = GROUP_NEW;
	if (is_update && reader->filter(&header, reader->context))
		batch_add_encoded(reader->batch, header.rows, SECOND_OF_PAIR, encoding, data);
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
read_piece(RowGroupReader *reader, GroupHeader header, int encoding, ByteReader data)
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
	if (header.rows == 0)
		return;

	offer_rows(reader, header, encoding, (ByteReader){row->data, row->data + row->length});
	reader->large_rows = list_delete_ptr(reader->large_rows, row);
	pfree(row->data);
	pfree(row);
}

/* "data" is without the bytea's header. */
void
row_group_read(RowGroupReader *reader, int64 arrival, int32 rows, ByteReader data)
{
	int encoding = reader->default_encoding;
	GroupHeader header = read_header(&data, &encoding);

	if (rows < 0 || rows > ROW_GROUP_MAX_ROWS || !PG_VALID_BE_ENCODING(encoding))
		codec_report_corrupt();
	header.arrival = arrival;
	header.rows = rows;

	if (take_mark(&data, MARK_PIECE) && reader->batch != NULL)
		read_piece(reader, header, encoding, data);
	else if (rows > 0 || has_span(header.kind))
		offer_rows(reader, header, encoding, data);
}
