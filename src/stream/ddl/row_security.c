/*
 * row_security.c
 *		Passes row security on from the tables that a stream reads to those that it writes.
 *
 * A policy on the source says nothing about who may see a sum of many rows. So the stream's tables
 * get row security without any policy, which shows their rows to the owner alone, whatever default
 * privileges or a GRANT ON ALL TABLES give to others. inspect/policies.c does the same for its views.
 *
 * No one is granted the internal tables, but pg_read_all_data reads every table, subject only to row
 * security. So they get it too.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/rls.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/row_security.h"

static bool
has_row_security(Oid table)
{
	return check_enable_rls(table, InvalidOid, true) != RLS_NONE;
}

/* A table with row security that the query reads, or InvalidOid. */
static Oid
find_secured_input(const Stream *stream, const Definition *definition)
{
	Identity caller = stream_become_owner(stream);
	List *tables = tables_behind_query(definition->whole_query);
	ListCell *lc;

	sql_return_to(caller);
	foreach(lc, tables)
	{
		if (has_row_security(lfirst_oid(lc)))
			return lfirst_oid(lc);
	}
	return InvalidOid;
}

/* Returns whether the table was without. */
static bool
enable(const Stream *stream, Part part)
{
	Identity caller;

	if (!stream_has_part(stream, part) || has_row_security(stream->parts[part]))
		return false;
	caller = sql_become(stream_part_owner(stream, part));
	sql_run("ALTER TABLE %s ENABLE ROW LEVEL SECURITY", sql_relation_name(stream->parts[part]));
	sql_return_to(caller);
	return true;
}

static void
announce(const Stream *stream, Part part, Oid origin)
{
	char *name = sql_relation_name(stream->parts[part]);

	ereport(NOTICE,
			errmsg("only its owner can see rows of %s, because %s has row security", name,
				   sql_relation_name(origin)),
			part == PART_RESULT
				? errdetail("The stream's views obey that table's policies. Its late table, "
							"changelog and ledger need their own.")
				: 0,
			errhint("To show rows to others, use CREATE POLICY name ON %s FOR SELECT USING (...).",
					name));
}

/* For a new stream, or one with a new query. */
void
row_security_pass_on(const Stream *stream, const Definition *definition)
{
	Oid origin = find_secured_input(stream, definition);

	if (!OidIsValid(origin))
		return;
	if (enable(stream, PART_RESULT))
		announce(stream, PART_RESULT, origin);
	(void) enable(stream, PART_CHANGES);
	(void) enable(stream, PART_LEDGER);
	(void) enable(stream, PART_STATE);
	(void) enable(stream, PART_WATERMARKS);

	foreach_source(side, stream)
	{
		(void) enable(side, PART_LATE);

		/* It has only the source's rows, and to alter it would hold up the source's writers. */
		if (has_row_security(side->parts[PART_SOURCE]))
			(void) enable(side, PART_INBOX);
	}
}

/* For a log that is added to a stream. It repeats the result's rows, so the result counts too. */
void
row_security_pass_on_to(const Stream *stream, const Definition *definition, Part log)
{
	Oid origin = stream->parts[PART_RESULT];

	if (!has_row_security(origin))
		origin = find_secured_input(stream, definition);
	if (!OidIsValid(origin) || !enable(stream, log))
		return;

	/* A stream that is being created gives one notice for all its tables. */
	if (catalog_read_definition(stream->parts[PART_RESULT], NULL) != NULL)
		announce(stream, log, origin);
}
