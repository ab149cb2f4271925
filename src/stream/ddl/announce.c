/*
 * announce.c
 *		Says what a stream follows, which tables are lookups, what will close its windows,
 *		and what a DELETE will do.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/announce.h"
#include "stream/join/join_plan.h"
#include "stream/state/watermark.h"
#include "stream/step/source_scan.h"

static char *
duration_text(const Options *options, Option option)
{
	return DatumGetCString(DirectFunctionCall1(interval_out, options->values[option].value));
}

static char *
describe_time(const Definition *definition)
{
	Oid source = definition->source.relid;
	Expr *time = source_time(definition);

	if (definition->timing != TIMING_EVENT)
		return definition->timing == TIMING_ARRIVAL ? "order of arrival" : "processing time";
	if (time == NULL)
		return "a time computed from its rows";
	return deparse_expression((Node *) time, deparse_context_for(get_rel_name(source), source),
							  false, false);
}

static void
describe_event_time(StringInfo out, const Stream *stream, const Definition *definition)
{
	const Options *options = &stream->options;
	TimeUnits units = time_units_read(stream, definition);
	bool is_early = definition->shape->immediate || stream_emits_updates(stream);

	appendStringInfoString(out, is_early ? "A window is written as soon as it is known, and closes"
										 : "A window closes");
	appendStringInfoString(out, sources_count_branches(definition) > 1
									? " when each table has had a row that is "
									: " when a row is read that is ");
	if (units.delay > 0)
		appendStringInfo(out, "%s ",
						 units.has_clock ? duration_text(options, OPTION_WATERMARK_DELAY)
										 : psprintf(INT64_FORMAT, units.delay));
	appendStringInfo(out, "past %s",
					 definition->shape->kind->closes_past != NULL
						 ? definition->shape->kind->closes_past
						 : "its end");

	if (stream->watermark_columns != NIL)
		appendStringInfoString(out, watermarks_are_by_key(stream)
										? ", on its key's own watermark"
										: ", for every value of watermark_by");
	if (option_given(options, OPTION_IDLE_TIMEOUT) && sources_count_branches(definition) > 1)
		appendStringInfo(out, "; one that has had no row for %s is not waited for",
						 duration_text(options, OPTION_IDLE_TIMEOUT));
	else if (option_given(options, OPTION_IDLE_TIMEOUT))
		appendStringInfo(out, ", or on the wall clock after %s without rows",
						 duration_text(options, OPTION_IDLE_TIMEOUT));
	else if (!is_early)
		appendStringInfoString(out, "; without idle_timeout, the last one stays open");
}

/* Some streams cannot tell how early a window that has no row yet will start. */
static void
describe_cascade(StringInfo out, const Stream *stream, const Stream *upstream)
{
	const WindowKind *kind = definition_load(upstream)->shape->kind;

	appendStringInfoString(out, "Windows close as that stream seals its own");
	if (stream_applies_late(stream))
	{
		if (kind->follows_rows || watermarks_are_by_key(upstream))
			appendStringInfoString(out, "; one that it seals much later corrects them");
	}
	else if (watermarks_are_by_key(upstream))
		appendStringInfoString(out,
							   "; a new or idle value of its watermark_by can still come late, "
							   "unless allowed_lateness covers its backlog");
	else if (kind->starts_unforeseen != NULL)
		appendStringInfo(out, "; %s", kind->starts_unforeseen);
}

static void
describe_waiting(StringInfo out, const Stream *stream, const Definition *definition)
{
	List *tables = NIL;
	ListCell *lc;

	for_each_from(lc, definition->sources, sources_count_branches(definition))
		tables = list_append_unique_oid(tables, ((Definition *) lfirst(lc))->source.relid);
	if (tables == NIL)
		return;
	foreach(lc, tables)
		appendStringInfo(out, "%s%s",
						 foreach_current_index(lc) > 0
							 ? " and "
							 : "\nA row waits, and keeps its window open, until the rows of ",
						 sql_relation_name(lfirst_oid(lc)));
	appendStringInfoString(out, " have passed the times at which it can have partners");
	if (option_given(&stream->options, OPTION_IDLE_TIMEOUT))
		appendStringInfo(out, ", or have paused for %s",
						 duration_text(&stream->options, OPTION_IDLE_TIMEOUT));
	appendStringInfoChar(out, '.');
}

/* The rules give these options no part in some streams. That is no error, but may be a surprise. */
static void
describe_unused_options(StringInfo out, const Options *options, const Definition *definition)
{
	if (option_microseconds(options, OPTION_ALLOWED_LATENESS) > 0 &&
		(window_numbers_rows(definition->shape->kind) || definition->timing != TIMING_EVENT))
		appendStringInfoString(out, " allowed_lateness has no effect on this stream.");
	if (option_given(options, OPTION_IDLE_TIMEOUT) && definition->timing != TIMING_EVENT)
		appendStringInfoString(out, " idle_timeout has no effect on this stream.");
}

static void
describe_closing(StringInfo out, const Stream *stream, const Definition *definition,
				 bool is_cascade)
{
	if (definition->timing == TIMING_ARRIVAL)
		appendStringInfoString(out, "A window closes when its last row is read");
	else if (definition->timing == TIMING_PROCESSING)
		appendStringInfoString(out, "Windows close on the wall clock");
	else if (is_cascade)
		describe_cascade(out, stream, catalog_read(definition->source.relid, NULL));
	else
		describe_event_time(out, stream, definition);
	appendStringInfoString(out, option_given(&stream->options, OPTION_EVERY)
									? "."
									: ". Only windowing.advance() runs its passes.");
}

static char *
describe_deletes(const Stream *stream, const Definition *definition, bool is_cascade)
{
	const Options *options = &stream->options;
	const char *corrected = stream_applies_late(stream) ? "the results" : "the unsealed windows";
	TimeUnits units = time_units_read(stream, definition);

	if (definition->timing != TIMING_EVENT)
		return "It follows inserts only: an UPDATE or a DELETE changes no result.";
	if (is_cascade)
		return psprintf(
			"A row that upstream's retain deletes changes no result; upstream's other deletes correct %s.",
			corrected);
	if (!option_given(options, OPTION_PURGE_AFTER))
		return psprintf("Every DELETE corrects %s, however old its rows.", corrected);
	if (units.purge_after == 0)
		return "A DELETE is a purge, and changes no result.";
	return psprintf(
		"A DELETE corrects %s, but one that takes the oldest rows, or a row %s or more behind the newest (purge_after), is a purge and changes nothing.",
		corrected,
		units.has_clock ? duration_text(options, OPTION_PURGE_AFTER)
						: psprintf(INT64_FORMAT, units.purge_after));
}

/* As in "a by ts and b by at". */
static char *
describe_sources(const Definition *definition)
{
	StringInfoData out;
	ListCell *lc;

	initStringInfo(&out);
	foreach(lc, definition->sources)
	{
		const Definition *source = lfirst(lc);

		if (out.len > 0)
			appendStringInfoString(&out, lnext(definition->sources, lc) != NULL ? ", " : " and ");
		appendStringInfo(&out, "%s by %s", sql_relation_name(source->source.relid),
						 describe_time(source));
	}
	return out.data;
}

static char *
describe_lookups(const Definition *definition)
{
	List *lookups = NIL;
	StringInfoData out;
	ListCell *lc;

	for (int i = 0; i < sources_count_branches(definition); i++)
	{
		const Definition *branch = sources_nth(definition, i);
		List *tables = list_delete_oid(tables_named_in_query(branch->query), branch->source.relid);

		foreach(lc, sources_joined_to(branch))
			tables = list_delete_oid(tables, ((Definition *) lfirst(lc))->source.relid);
		lookups = list_concat_unique_oid(lookups, tables);
	}
	initStringInfo(&out);
	foreach(lc, lookups)
		appendStringInfo(&out, "%s%s", out.len > 0 ? ", " : ", and looks up ",
						 sql_relation_name(lfirst_oid(lc)));
	return out.data;
}

/* NULL if the tables have the indexes that the stream wants. */
static char *
describe_indexes(const Definition *definition)
{
	char *for_corrections = source_scan_index_advice(definition);
	char *for_joins = join_plan_index_advice(definition);
	StringInfoData out;

	initStringInfo(&out);
	if (for_joins != NULL)
		appendStringInfo(&out, "So that a join need not read the whole table: %s;", for_joins);
	if (for_corrections != NULL &&
		(for_joins == NULL || strstr(for_joins, for_corrections) == NULL))
		appendStringInfo(&out, "%sSo that a correction need not read the whole table: %s;",
						 out.len > 0 ? "\n" : "", for_corrections);
	return out.len > 0 ? out.data : NULL;
}

void
announce_stream(const Stream *stream, const Definition *definition, bool is_cascade,
				bool is_recording)
{
	bool has_current_states =
		is_recording && !is_cascade && sources_all(definition, source_key_is_unique);
	char *indexes = has_current_states ? NULL : describe_indexes(definition);
	StringInfoData closing;

	initStringInfo(&closing);
	describe_closing(&closing, stream, definition, is_cascade);
	describe_unused_options(&closing, &stream->options, definition);
	describe_waiting(&closing, stream, definition);
	ereport(
		NOTICE,
		errmsg("stream %s follows %s%s", stream_name(stream), describe_sources(definition),
			   describe_lookups(definition)),
		errdetail_internal(
			"%s\n%s", closing.data,
			has_current_states
				? "The key is unique in the source, so each UPDATE is a new row. Neither it nor a DELETE changes what was recorded before."
				: describe_deletes(stream, definition, is_cascade)),
		indexes != NULL ? errhint("%s", indexes) : 0);
}
