/*
 * stream_rights.c
 *		Who may do what with a stream, and acting as its owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "support/managed.h"

void
stream_require_ownership(Oid result)
{
	/* From PostgreSQL 18 on, the check takes a missing relation for an internal error. */
	if (!superuser() && !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(result)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", result));
	if (!object_ownercheck(RelationRelationId, result, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(result));
}

static bool
may_select(Oid relation)
{
	return OidIsValid(relation) &&
		   pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* For what shows a stream's windows other than through its result table. */
void
stream_require_read(const Stream *stream)
{
	Oid result = stream->parts[PART_RESULT];

	if (!may_select(result) && !may_select(stream->parts[PART_LIVE]))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(result));
	if (check_enable_rls(result, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("open windows of stream %s cannot be shown under row security",
					   stream_name(stream)),
				errhint("Read the result table instead."));
}

/* Capture sees every row of the source, so the current user must be allowed to. */
void
stream_check_source_rights(Oid source)
{
	if (!may_select(source))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(source));
	if (check_enable_rls(source, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security on \"%s\" applies to the owner of the stream",
					   get_rel_name(source)),
				errdetail("A stream reads every row that is inserted."),
				errhint("Let a role that bypasses the table's row security own the stream."));
}

Oid
stream_part_owner(const Stream *stream, Part part)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(stream->parts[part]));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
	{
		stream_report_missing(stream->parts[part]);
		pg_unreachable();
	}
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

Oid
stream_owner(const Stream *stream)
{
	return stream_part_owner(stream, PART_RESULT);
}

/*
 * Goes on as the stream's owner, with the stream's settings, so that it makes no difference who
 * starts a pass. End with sql_return_to.
 */
Identity
stream_become_owner(const Stream *stream)
{
	Identity caller = sql_become(stream_owner(stream));

	stream_apply_settings(stream);
	return caller;
}

/* A source can become such a table by a function call, which no event trigger could refuse. */
static void
refuse_managed_source(const Stream *stream, Oid source)
{
	const char *kind = managed_table_kind(source);

	if (kind != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s cannot follow \"%s\", which has become %s", stream_name(stream),
					   get_rel_name(source), kind),
				errhint("Copy the results that you need, and drop the stream.%s",
						managed_is_citus_table(source) ? " " MANAGED_CITUS_HINT : ""));
}

/* A pass would not find the rows that it has to change. */
static void
refuse_divided_results(const Stream *stream)
{
	static const Part written[] = {PART_RESULT, PART_LATE, PART_CHANGES, PART_LEDGER};

	for (size_t i = 0; i < lengthof(written); i++)
	{
		if (managed_is_hypertable(stream->parts[written[i]]))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"stream %s cannot write to \"%s\", which has become a TimescaleDB hypertable",
					stream_name(stream), get_rel_name(stream->parts[written[i]])),
				errhint("Copy the results into a plain table, and let a new stream adopt that."));
	}
}

/* As stream_become_owner, for what reads the sources' rows: the owner must still be allowed to. */
Identity
stream_enter(const Stream *stream)
{
	Identity caller = stream_become_owner(stream);
	ListCell *lc;

	foreach(lc, stream_source_tables(stream))
	{
		stream_check_source_rights(lfirst_oid(lc));
		refuse_managed_source(stream, lfirst_oid(lc));
	}
	refuse_divided_results(stream);
	return caller;
}
