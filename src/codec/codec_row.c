/*
 * codec_row.c
 *		Stored values of composite types and anonymous records.
 *
 * Both are a heading, as a string, and then the fields. Many values share one heading, so what it
 * means is worked out once and kept as a layout.
 *
 * A composite type's heading is a 4-byte stamp of the cluster and the type's OID, a varint count
 * of attributes, and each one's name as a string, empty if it was dropped. Each field that was not
 * dropped is a value inside a string, so that it can be skipped if it is dropped later.
 *
 * An anonymous record's heading is the row's type as an object. For a named type, a value of that
 * type follows the heading. For "record", the heading goes on with a varint count and each field's
 * name (a string), type (an object), typmod (a varint, plus one) and collation (an object), and
 * each field is a value. A dropped column, which a row cast to record may have, has the type zero
 * and no value.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "codec/codec_parts.h"
#include "compat.h"

/* Where a composite type's stored field belongs now. */
typedef struct StoredField
{
	NameData name;
	int position; /* among the attributes as they were, dropped ones included */
	int target;	  /* among the attributes as they are, or NO_TARGET */
	bool guessed; /* matched by neither name nor a position known to hold */
} StoredField;

#define NO_TARGET (-1)

typedef struct RowLayout
{
	StringInfoData heading;
	TupleDesc tupdesc;
	Codec **codecs; /* for each attribute; NULL if it is dropped */

	/* Composite types */
	uint64 version; /* the type cache's identifier for tupdesc */
	int nstored;
	StoredField *stored;

	/* Anonymous records */
	Oid row_type;
	Codec *named; /* if row_type is not RECORDOID; there is then no tupdesc */
} RowLayout;

/* The fields of one row. */
typedef struct RowFields
{
	Datum *values;
	bool *nulls;
} RowFields;

/* Call in the codec's memory context. */
static void
layout_set_tupdesc(const Codec *codec, RowLayout *layout, TupleDesc tupdesc)
{
	layout->tupdesc = tupdesc;
	layout->codecs = palloc0(tupdesc->natts * sizeof(Codec *));
	for (int i = 0; i < tupdesc->natts; i++)
	{
		if (!TupleDescAttr(tupdesc, i)->attisdropped)
			layout->codecs[i] = codec->create_part(codec, TupleDescAttr(tupdesc, i)->atttypid);
	}
}

static RowLayout *
layout_with_heading(const Codec *codec, const ByteReader *heading)
{
	ListCell *lc;

	foreach(lc, codec->layouts)
	{
		RowLayout *layout = lfirst(lc);

		if (bytes_equal(heading, &layout->heading))
			return layout;
	}
	return NULL;
}

static RowFields
fields_all_null(const RowLayout *layout)
{
	int natts = layout->tupdesc->natts;
	RowFields fields;

	fields.values = palloc0(natts * (sizeof(Datum) + sizeof(bool)));
	fields.nulls = (bool *) (fields.values + natts);
	memset(fields.nulls, true, natts * sizeof(bool));
	return fields;
}

static RowFields
fields_of_row(const RowLayout *layout, HeapTupleHeader row)
{
	RowFields fields = fields_all_null(layout);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};

	heap_deform_tuple(&tuple, layout->tupdesc, fields.values, fields.nulls);
	return fields;
}

/* Frees the fields. The result is a chunk of its own, as callers that pfree a datum expect. */
static Datum
fields_into_row(const RowLayout *layout, RowFields fields)
{
	HeapTuple tuple = heap_form_tuple(layout->tupdesc, fields.values, fields.nulls);
	Datum row = heap_copy_tuple_as_datum(tuple, layout->tupdesc);

	heap_freetuple(tuple);
	pfree(fields.values);
	return row;
}

/* Composite types */

static int
attribute_named(TupleDesc tupdesc, Name name)
{
	for (int i = 0; i < tupdesc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(tupdesc, i);

		if (!attribute->attisdropped && namestrcmp(&attribute->attname, NameStr(*name)) == 0)
			return i;
	}
	return NO_TARGET;
}

/*
 * Do the stored positions still hold? Only a restore changes them, by closing up the dropped
 * attributes. In another cluster, they are taken to hold if nothing contradicts them.
 */
static bool
positions_hold(const RowLayout *layout, int stored_natts, bool same_stamp)
{
	int next = 0;

	if (layout->tupdesc->natts < stored_natts)
		return false;
	for (int i = 0; i < stored_natts; i++)
	{
		if (next < layout->nstored && layout->stored[next].position == i)
		{
			int namesake = layout->stored[next++].target;

			if (!same_stamp && namesake != NO_TARGET && namesake != i)
				return false;
		}
		else if (!TupleDescAttr(layout->tupdesc, i)->attisdropped)
			return false;
	}
	return true;
}

/*
 * Matches the stored fields [first, last), whose names are gone, with the attributes [from, to),
 * whose names are new. Returns false if there is no telling which were renamed and which dropped.
 */
static bool
match_renamed(RowLayout *layout, int first, int last, int from, int to)
{
	int next = first;

	for (int i = from; i < to && next < last; i++)
	{
		if (TupleDescAttr(layout->tupdesc, i)->attisdropped)
			continue;
		layout->stored[next].target = i;
		layout->stored[next++].guessed = true;
	}
	return next == first || next == last;
}

/* Attributes never change order, so a renamed one lies between the same neighbours as before. */
static bool
match_around_namesakes(RowLayout *layout)
{
	int first = 0;
	int from = 0;

	for (int i = 0; i < layout->nstored; i++)
	{
		int target = layout->stored[i].target;

		if (target == NO_TARGET)
			continue;
		if (target < from || !match_renamed(layout, first, i, from, target))
			return false;
		first = i + 1;
		from = target + 1;
	}
	return match_renamed(layout, first, layout->nstored, from, layout->tupdesc->natts);
}

/* Works out from the heading where each stored field belongs. */
static void
composite_match_fields(RowLayout *layout, Oid type, int encoding)
{
	ByteReader in = {layout->heading.data, layout->heading.data + layout->heading.len};
	uint32 stamp;
	uint32 natts;
	bool same_stamp;

	bytes_read(&in, &stamp, sizeof(stamp));
	same_stamp = stamp == codec_stamp(type);
	natts = bytes_read_varint(&in);
	if (natts > MaxTupleAttributeNumber)
		codec_report_corrupt();

	layout->nstored = 0;
	layout->stored = palloc0(natts * sizeof(StoredField));
	for (uint32 i = 0; i < natts; i++)
	{
		StoredField *field = &layout->stored[layout->nstored];

		codec_read_name(&in, encoding, &field->name);
		if (NameStr(field->name)[0] == '\0')
			continue;
		field->position = (int) i;
		field->target = attribute_named(layout->tupdesc, &field->name);
		layout->nstored++;
	}
	bytes_expect_end(&in);

	if (positions_hold(layout, (int) natts, same_stamp))
	{
		for (int i = 0; i < layout->nstored; i++)
		{
			StoredField *field = &layout->stored[i];

			field->guessed = !same_stamp && field->target == NO_TARGET;
			field->target = layout->codecs[field->position] ? field->position : NO_TARGET;
		}
	}
	else if (!match_around_namesakes(layout))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("stored value does not match the attributes of type %s", format_type_be(type)),
			errdetail(
				"The type was altered, and the database dumped and restored, since the value was stored."),
			errhint("If it belongs to a stream, repair the stream or create it again."));
}

/*
 * The layout of the type as it is now, which is kept first in the list. A codec may outlive an
 * ALTER TYPE; the type cache's identifier changes when one happens.
 */
static RowLayout *
composite_current_layout(Codec *codec)
{
	RowLayout *layout = codec->layouts != NIL ? linitial(codec->layouts) : NULL;
	MemoryContext caller;
	TupleDesc tupdesc;
	uint32 stamp;

	if (layout != NULL && layout->version == codec->typcache->tupDesc_identifier)
		return layout;

	caller = MemoryContextSwitchTo(codec->context);
	layout = palloc0(sizeof(RowLayout));
	layout->version = assign_record_type_identifier(codec->type, -1);
	tupdesc = lookup_rowtype_tupdesc_copy(codec->type, -1);
	layout_set_tupdesc(codec, layout, tupdesc);

	stamp = codec_stamp(codec->type);
	initStringInfo(&layout->heading);
	bytes_write(&layout->heading, &stamp, sizeof(stamp));
	bytes_write_varint(&layout->heading, (uint32) tupdesc->natts);
	for (int i = 0; i < tupdesc->natts; i++)
		codec_write_name(&layout->heading,
						 layout->codecs[i] ? NameStr(TupleDescAttr(tupdesc, i)->attname) : "");
	composite_match_fields(layout, codec->type, GetDatabaseEncoding());

	codec->layouts = list_make1(layout);
	MemoryContextSwitchTo(caller);
	return layout;
}

static RowLayout *
composite_stored_layout(Codec *codec, const ByteReader *heading)
{
	RowLayout *current = composite_current_layout(codec);
	RowLayout *layout = layout_with_heading(codec, heading);
	MemoryContext caller;

	if (layout != NULL)
		return layout;

	caller = MemoryContextSwitchTo(codec->context);
	layout = palloc(sizeof(RowLayout));
	*layout = *current;
	initStringInfo(&layout->heading);
	bytes_write(&layout->heading, heading->next, bytes_left(heading));
	composite_match_fields(layout, codec->type, codec->encoding);
	codec->layouts = lappend(codec->layouts, layout);
	MemoryContextSwitchTo(caller);
	return layout;
}

void
codec_encode_composite(Codec *codec, Datum value, StringInfo out)
{
	RowLayout *layout = composite_current_layout(codec);
	RowFields fields = fields_of_row(layout, DatumGetHeapTupleHeader(value));
	StringInfoData field;

	initStringInfo(&field);
	bytes_write_string(out, layout->heading.data, layout->heading.len);
	for (int i = 0; i < layout->tupdesc->natts; i++)
	{
		if (layout->codecs[i] == NULL)
			continue;
		resetStringInfo(&field);
		codec_encode_nullable(layout->codecs[i], fields.values[i], fields.nulls[i], &field);
		bytes_write_string(out, field.data, field.len);
	}
	pfree(field.data);
	pfree(fields.values);
}

Datum
codec_decode_composite(Codec *codec, ByteReader *in)
{
	ByteReader heading = bytes_take_string(in);
	RowLayout *layout = composite_stored_layout(codec, &heading);
	RowFields fields = fields_all_null(layout);

	for (int i = 0; i < layout->nstored; i++)
	{
		ByteReader field = bytes_take_string(in);
		int target = layout->stored[i].target;

		if (target == NO_TARGET)
			continue;

		/* With another name and another type, it is a new attribute in a dropped one's place. */
		if (layout->stored[i].guessed && !codec_tag_matches(layout->codecs[target], &field))
			continue;

		fields.values[target] =
			codec_decode_nullable(layout->codecs[target], &field, &fields.nulls[target]);
		bytes_expect_end(&field);
	}
	return fields_into_row(layout, fields);
}

/* Anonymous records */

static void
record_write_attributes(StringInfo out, TupleDesc tupdesc)
{
	bytes_write_varint(out, (uint32) tupdesc->natts);
	for (int i = 0; i < tupdesc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(tupdesc, i);
		Oid type = attribute->atttypid;

		/* A record's typmod means something to this backend only, and its value describes it. */
		int32 typmod = type == RECORDOID || type == RECORDARRAYOID ? -1 : attribute->atttypmod;

		codec_write_name(out, NameStr(attribute->attname));
		codec_write_object(out, TypeRelationId, attribute->attisdropped ? InvalidOid : type);
		bytes_write_varint(out, (uint32) typmod + 1);
		codec_write_object(out, CollationRelationId, attribute->attcollation);
	}
}

static TupleDesc
record_read_attributes(ByteReader *in, int encoding)
{
	uint32 natts = bytes_read_varint(in);
	TupleDesc tupdesc;

	if (natts > MaxTupleAttributeNumber)
		codec_report_corrupt();
	tupdesc = CreateTemplateTupleDesc((int) natts);
	for (AttrNumber number = 1; number <= tupdesc->natts; number++)
	{
		NameData name;
		Oid type;
		int32 typmod;

		codec_read_name(in, encoding, &name);
		type = codec_read_object_in(in, encoding, TypeRelationId, true);
		typmod = (int32) (bytes_read_varint(in) - 1);
		TupleDescInitEntry(tupdesc, number, NameStr(name), OidIsValid(type) ? type : INT4OID,
						   typmod, 0);
		TupleDescInitEntryCollation(tupdesc, number,
									codec_read_object_in(in, encoding, CollationRelationId, true));
		if (!OidIsValid(type))
		{
			TupleDescAttr(tupdesc, number - 1)->attisdropped = true;
			populate_compact_attribute(tupdesc, number - 1);
		}
	}
	return BlessTupleDesc(tupdesc);
}

static RowLayout *
record_layout_of_row(Codec *codec, HeapTupleHeader row)
{
	Oid type = HeapTupleHeaderGetTypeId(row);
	int32 typmod = HeapTupleHeaderGetTypMod(row);
	RowLayout *layout;
	ListCell *lc;
	MemoryContext caller;

	foreach(lc, codec->layouts)
	{
		layout = lfirst(lc);
		if (layout->row_type == type && (layout->named || layout->tupdesc->tdtypmod == typmod))
			return layout;
	}

	caller = MemoryContextSwitchTo(codec->context);
	layout = palloc0(sizeof(RowLayout));
	layout->row_type = type;
	initStringInfo(&layout->heading);
	codec_write_object(&layout->heading, TypeRelationId, type);
	if (type == RECORDOID)
	{
		layout_set_tupdesc(codec, layout, lookup_rowtype_tupdesc_copy(type, typmod));
		record_write_attributes(&layout->heading, layout->tupdesc);
	}
	else
		layout->named = codec->create_part(codec, type);
	codec->layouts = lappend(codec->layouts, layout);
	MemoryContextSwitchTo(caller);
	return layout;
}

static RowLayout *
record_stored_layout(Codec *codec, ByteReader heading)
{
	RowLayout *layout = layout_with_heading(codec, &heading);
	MemoryContext caller;

	if (layout != NULL)
		return layout;

	caller = MemoryContextSwitchTo(codec->context);
	layout = palloc0(sizeof(RowLayout));
	initStringInfo(&layout->heading);
	bytes_write(&layout->heading, heading.next, bytes_left(&heading));
	layout->row_type = codec_read_object_in(&heading, codec->encoding, TypeRelationId, true);
	if (layout->row_type == RECORDOID)
		layout_set_tupdesc(codec, layout, record_read_attributes(&heading, codec->encoding));
	else if (type_is_rowtype(layout->row_type))
		layout->named = codec->create_part(codec, layout->row_type);
	else
		codec_report_corrupt();
	bytes_expect_end(&heading);
	codec->layouts = lappend(codec->layouts, layout);
	MemoryContextSwitchTo(caller);
	return layout;
}

void
codec_encode_record(Codec *codec, Datum value, StringInfo out)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(value);
	RowLayout *layout = record_layout_of_row(codec, row);
	RowFields fields;

	bytes_write_string(out, layout->heading.data, layout->heading.len);
	if (layout->named)
	{
		codec_encode(layout->named, PointerGetDatum(row), out);
		return;
	}

	fields = fields_of_row(layout, row);
	for (int i = 0; i < layout->tupdesc->natts; i++)
	{
		if (layout->codecs[i] != NULL)
			codec_encode_nullable(layout->codecs[i], fields.values[i], fields.nulls[i], out);
	}
	pfree(fields.values);
}

Datum
codec_decode_record(Codec *codec, ByteReader *in)
{
	RowLayout *layout = record_stored_layout(codec, bytes_take_string(in));
	RowFields fields;

	if (layout->named)
		return codec_decode(layout->named, in);

	fields = fields_all_null(layout);
	for (int i = 0; i < layout->tupdesc->natts; i++)
	{
		if (layout->codecs[i] != NULL)
			fields.values[i] = codec_decode_nullable(layout->codecs[i], in, &fields.nulls[i]);
	}
	return fields_into_row(layout, fields);
}
