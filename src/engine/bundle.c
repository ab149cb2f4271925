/*
 * bundle.c
 *		Makes one cell of a run of slices, and gets the slices back.
 *
 * The sweep's two stacks last for one pass. A stream with a long window would have to load and merge
 * all of a key's slices again in each, however few rows had come. So it stores old slices in bundles:
 * a cell with their merge, and apart from it the slices themselves, its "parts". Those are read only
 * when a window starts among them, or a row falls among them.
 *
 * Parts are a stored format: each is its major position, and then a packed cell. A bundle's position
 * is just after that of its last part, so that it is never taken for the same slice as another.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/bundle.h"

void
bundle_write_part(Engine *engine, const Cell *cell, StringInfo parts)
{
	bytes_write(parts, &cell->slice.pos.major, sizeof(int64));
	cell_pack(engine, cell, parts);
}

/* Moves on to the part's packed cell. */
SlicePos
bundle_read_position(ByteReader *parts)
{
	SlicePos pos = {0};

	bytes_read(parts, &pos.major, sizeof(int64));
	return pos;
}

/* The cells, last first, so that they can be taken off the list in order. */
List *
bundle_read_parts(Engine *engine, ByteReader parts)
{
	List *cells = NIL;

	do
	{
		SlicePos pos = bundle_read_position(&parts);
		Cell *cell = cell_unpack(engine, pos, &parts);

		CHECK_FOR_INTERRUPTS();
		if (cell->accums == NULL)
			codec_report_corrupt();
		cells = lcons(cell, cells);
	} while (parts.next < parts.end);
	return cells;
}

/* The same, but each cell's accumulators also cover the parts after it. */
List *
bundle_tails(Engine *engine, ByteReader parts)
{
	List *cells = bundle_read_parts(engine, parts);

	for (int i = 1; i < list_length(cells); i++)
	{
		CHECK_FOR_INTERRUPTS();
		engine_merge(engine, ((Cell *) list_nth(cells, i))->accums,
					 ((Cell *) list_nth(cells, i - 1))->accums);
	}
	return cells;
}

/* Leaves garbage in the current memory context. */
Cell *
bundle_create(Engine *engine, ByteReader parts)
{
	List *tails = bundle_tails(engine, parts);
	const Slice *last = &((Cell *) linitial(tails))->slice;
	Cell *bundle = llast(tails);
	Slice *slice = &bundle->slice;

	for (int i = 0; i < list_length(tails) - 1; i++)
		slice->rows += ((Cell *) list_nth(tails, i))->slice.rows;
	slice->note = slice->pos.major;
	slice->pos = bundle->reach = (SlicePos){last->pos.major, 1};
	slice->last = last->last;
	slice->bundle = true;
	return bundle;
}

/* Drops the tails that begin before a window's start, and tells whether there were any. */
bool
bundle_trim(Engine *engine, Cell *bundle, int64 start)
{
	int before = list_length(bundle->tails);

	while (list_length(bundle->tails) > 1 &&
		   ((Cell *) llast(bundle->tails))->slice.pos.major < start)
	{
		cell_free(engine, llast(bundle->tails));
		bundle->tails = list_delete_last(bundle->tails);
	}
	return list_length(bundle->tails) < before;
}
