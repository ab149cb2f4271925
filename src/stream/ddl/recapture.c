/*
 * recapture.c
 *		Lets ALTER TABLE drop or retype a source column that is captured.
 *
 * That may be any change to a column of the primary key which is captured only for the late table, or
 * a widening that widen.c has let through. The server would refuse, as
 * our view and trigger depend on it. So they let go of it when the command starts. When it ends
 * they take it back, if it is still there, and the rows that wait in the inbox are rewritten to
 * match. Writers are locked out of the source all the while.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/capture/buffer.h"
#include "stream/capture/inbox.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/create.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/locks.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/triggers.h"
#include "stream/pass/pass.h"
#include "support/guard.h"
#include "support/lock_wait.h"

/* In TopTransactionContext. */
struct Recapture
{
	Oid result;
	int source;
	Bitmapset *attributes; /* of the source, that were captured before the command */
	TupleDesc columns;	   /* as they were */
	List *watermark_columns;
};

/* Where a captured column's value is in a row that waits, and how it gets its new type. */
typedef struct Conversion
{
	int from;		 /* -1 if it cannot be converted */
	ExprState *cast; /* NULL if it needs none */
	ExprContext *context;
	NullableDatum value;
} Conversion;

typedef struct Rewrite
{
	const Stream *stream;
	TupleDesc columns; /* as they now are */
	Conversion *conversions;
	CaptureSite *site;
	Batch *batch;
	GroupHeader header;	  /* of the group that is being read */
	NullableDatum *pairs; /* the old and new values of each row of an update */
	MemoryContext pairs_memory;
} Rewrite;

static Bitmapset *
captured_attributes(const Stream *stream, TupleDesc *columns)
{
	Bitmapset *attributes = NULL;
	ListCell *lc;

	foreach(lc, definition_view_query(stream->parts[PART_COLUMN_VIEW], columns)->targetList)
		attributes =
			bms_add_member(attributes, castNode(Var, lfirst_node(TargetEntry, lc)->expr)->varattno);
	return attributes;
}

/* The attributes that the query or watermark_by reads. */
Bitmapset *
recapture_needed_attributes(const Stream *stream)
{
	Definition *definition = definition_load(stream);
	Bitmapset *attributes = create_captured_columns(definition, false);
	ListCell *lc;

	foreach(lc, stream->source == 0 ? stream->watermark_columns : NIL)
	{
		if (lfirst_int(lc) < 0)
			attributes = bms_add_member(
				attributes,
				list_nth_node(Var, definition->captured_vars, -lfirst_int(lc) - 1)->varattno);
	}
	return attributes;
}

/* Replaces the column view. The columns of watermark_by are among "attributes". */
static void
capture_only(Stream *stream, const Recapture *recapture, Bitmapset *attributes)
{
	ObjectAddress view;
	ListCell *lc;

	ObjectAddressSet(view, RelationRelationId, stream->parts[PART_COLUMN_VIEW]);
	performDeletion(&view, DROP_CASCADE, PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
	CommandCounterIncrement();
	relations_create_column_view(stream, attributes);

	if (stream->source == 0)
		stream->watermark_columns = list_copy(recapture->watermark_columns);
	foreach(lc, stream->source == 0 ? stream->watermark_columns : NIL)
	{
		int number = -1;

		for (int place = lfirst_int(lc); place < 0; place++)
			number = bms_next_member(recapture->attributes, number);
		if (number > 0)
			lfirst_int(lc) = -(bms_member_index(attributes, number) + 1);
	}
	catalog_write_definition(stream);
}

/*
 * The captured attributes that a statement retypes, or drops and the stream can do without.
 * Sets "ends" if it drops one that the stream needs, with CASCADE.
 */
static Bitmapset *
attributes_to_release(const Stream *stream, const AlterTableStmt *statement,
					  const Bitmapset *captured, bool *ends)
{
	Oid source = stream->parts[PART_SOURCE];
	Bitmapset *released = NULL;
	ListCell *lc;

	foreach(lc, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(lc);
		bool drops = command->subtype == AT_DropColumn;
		int number =
			drops || command->subtype == AT_AlterColumnType ? get_attnum(source, command->name) : 0;

		if (number <= 0 || !bms_is_member(number, captured))
			continue;
		if (!drops || !bms_is_member(number, recapture_needed_attributes(stream)))
			released = bms_add_member(released, number);
		else if (command->behavior == DROP_CASCADE)
			*ends = true;
		else
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop column \"%s\" of \"%s\" because stream %s reads it",
					   command->name, get_rel_name(source), stream_name(stream)),
				OidIsValid(stream->parts[PART_RECORDING])
					? stream_hint_at_adoption(stream)
					: errhint(
						  "First give the stream a query without it, with windowing.alter_stream()."));
	}
	return released;
}

/*
 * Before ALTER TABLE on a stream's source. NULL if there will be nothing to do afterwards. "is_under_way" says
 * that another of its sources on the same table has let go of its triggers.
 */
Recapture *
recapture_begin(Oid result, int source, const AlterTableStmt *statement, bool is_under_way)
{
	Stream *stream = stream_lock(result, true, NULL);
	Recapture *recapture;
	MemoryContext caller;
	TupleDesc columns;
	Bitmapset *captured;
	Bitmapset *released;
	bool ends = false;

	if (stream == NULL || source >= stream->nsources || !(is_under_way || stream_is_whole(stream)))
		return NULL;
	stream_turn(stream, source);
	captured = captured_attributes(stream, &columns);
	released = attributes_to_release(stream, statement, captured, &ends);
	if (ends)
		locks_take_for_drop(stream, false);
	if (released == NULL)
		return NULL;

	pass_refuse_reentry(stream);

	/* A cascade's pass reads this stream's definition too. */
	locks_take_cascades(stream);
	stream_lock_readers(stream);
	locks_take_part(stream, PART_LATE);
	locks_take_part(stream, PART_COLUMN_VIEW);
	lock_wait_take_table(stream->parts[PART_SOURCE], AccessExclusiveLock);
	capture_flush(result);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	recapture = palloc(sizeof(Recapture));
	*recapture = (Recapture){result, source, bms_copy(captured), CreateTupleDescCopy(columns),
							 list_copy(stream->watermark_columns)};
	MemoryContextSwitchTo(caller);

	triggers_drop(stream);
	capture_only(stream, recapture, bms_difference(captured, released));
	return recapture;
}

/* The assignment cast between two columns' base types, of the context's case value. Or NULL. */
static Expr *
find_cast(Form_pg_attribute from, Form_pg_attribute to)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	int32 typmod = to->atttypmod;
	Oid type = getBaseTypeAndTypmod(to->atttypid, &typmod);
	Node *cast;

	value->typeId = getBaseType(from->atttypid);
	value->typeMod = -1;
	value->collation = from->attcollation;
	cast = coerce_to_target_type(NULL, (Node *) value, value->typeId, type, typmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (cast == NULL)
		return NULL;
	assign_expr_collations(NULL, cast);
	return expression_planner((Expr *) cast);
}

static void
run_cast(void *argument)
{
	Conversion *conversion = argument;

	conversion->context->caseValue_datum = conversion->value.value;
	conversion->context->caseValue_isNull = false;
	conversion->value.value =
		ExecEvalExpr(conversion->cast, conversion->context, &conversion->value.isnull);
}

/* A value that does not fit the new type is of a row that has since been deleted or changed. */
static NullableDatum
convert_value(Conversion *conversion, const Batch *batch, int row)
{
	int at = row * batch->desc->natts + conversion->from;

	conversion->value = conversion->from < 0
							? (NullableDatum){(Datum) 0, true}
							: (NullableDatum){batch->values[at], batch->isnull[at]};
	if (!conversion->value.isnull && conversion->cast != NULL &&
		guard_try(run_cast, conversion) != NULL)
		conversion->value.isnull = true;
	return conversion->value;
}

/* Keeps the converted rows of a GROUP_OLD, each with room for its new values after it. */
static void
keep_old_rows(Rewrite *rewrite, const Batch *batch)
{
	int width = rewrite->columns->natts;
	MemoryContext caller = MemoryContextSwitchTo(rewrite->pairs_memory);

	MemoryContextReset(rewrite->pairs_memory);
	rewrite->pairs = palloc((Size) batch->count * 2 * width * sizeof(NullableDatum));
	for (int row = 0; row < batch->count; row++)
	{
		for (int i = 0; i < width; i++)
		{
			Form_pg_attribute column = TupleDescAttr(rewrite->columns, i);
			NullableDatum value = convert_value(&rewrite->conversions[i], batch, row);

			if (!value.isnull)
				value.value = datumCopy(value.value, column->attbyval, column->attlen);
			rewrite->pairs[row * 2 * width + i] = value;
		}
	}
	MemoryContextSwitchTo(caller);
}

/* A batch has the rows of one group. */
static void
rewrite_batch(Batch *batch, void *context)
{
	Rewrite *rewrite = context;
	GroupHeader header = rewrite->header;
	int width = rewrite->columns->natts;
	bool is_pair = header.kind == GROUP_NEW;
	MemoryContext caller;

	if (header.kind == GROUP_OLD)
	{
		keep_old_rows(rewrite, batch);
		return;
	}
	if (is_pair)
		header.kind = GROUP_OLD;
	caller = MemoryContextSwitchTo(batch->memory);
	for (int row = 0; row < batch->count; row++)
	{
		NullableDatum single[FUNC_MAX_ARGS];
		NullableDatum *values = is_pair ? &rewrite->pairs[row * 2 * width] : single;

		for (int i = 0; i < width; i++)
			values[(is_pair ? width : 0) + i] = convert_value(&rewrite->conversions[i], batch, row);
		(void) capture_row_like(rewrite->site, &header, values);
	}
	MemoryContextSwitchTo(caller);
}

/* The groups come in the order of their arrival, and no others can come in between. */
static bool
rewrite_group(const GroupHeader *header, void *context)
{
	Rewrite *rewrite = context;

	batch_flush(rewrite->batch);
	rewrite->header = *header;
	if (header->kind == GROUP_PURGED_SPAN || header->kind == GROUP_TOUCHED_SPAN)
		(void) capture_span_like(rewrite->stream, header);
	return true;
}

static bool
same_type(Form_pg_attribute a, Form_pg_attribute b)
{
	return a->atttypid == b->atttypid && a->atttypmod == b->atttypmod &&
		   a->attcollation == b->attcollation;
}

typedef struct LateColumn
{
	char *table;
	const char *name;
	char *type;
} LateColumn;

static void
retype_late_column(void *argument)
{
	const LateColumn *column = argument;

	sql_run("ALTER TABLE %s ALTER %s TYPE %s", column->table, column->name, column->type);
}

/* If the values that it has cannot be converted, they stay in a column of another name. */
static void
follow_in_late_table(const Stream *stream, Form_pg_attribute attribute, bool can_cast)
{
	int32 typmod = attribute->atttypmod;
	Oid type = getBaseTypeAndTypmod(attribute->atttypid, &typmod);
	LateColumn column = {sql_relation_name(stream->parts[PART_LATE]),
						 quote_identifier(NameStr(attribute->attname)),
						 sql_type_name(type, typmod, attribute->attcollation)};

	if (can_cast && guard_try(retype_late_column, &column) == NULL)
		return;
	follow_set_aside(stream, NameStr(attribute->attname));
	sql_run("ALTER TABLE %s ADD %s %s", column.table, column.name, column.type);
}

/* As the stream's owner, who has the late table, and is the one to run casts on its rows. */
static void
convert_rows(const Stream *stream, const Recapture *recapture, const Definition *definition)
{
	TupleDesc columns = definition->captured;
	Rewrite rewrite = {stream, columns, palloc0(columns->natts * sizeof(Conversion))};
	Oid types[FUNC_MAX_ARGS];
	ExprContext *context = CreateStandaloneExprContext();
	Inbox *inbox;

	for (int i = 0; i < columns->natts; i++)
	{
		Conversion *conversion = &rewrite.conversions[i];
		int from = bms_member_index(recapture->attributes,
									list_nth_node(Var, definition->captured_vars, i)->varattno);
		Form_pg_attribute old = TupleDescAttr(recapture->columns, from);
		Form_pg_attribute new = TupleDescAttr(columns, i);
		Expr *cast;

		*conversion = (Conversion){from, NULL, context};
		types[i] = new->atttypid;
		if (same_type(old, new))
			continue;
		cast = find_cast(old, new);
		conversion->from = cast != NULL ? from : -1;
		conversion->cast = ExecInitExpr(cast, NULL);
		follow_in_late_table(stream, new, cast != NULL);
	}

	rewrite.batch = batch_create(recapture->columns, rewrite_batch, &rewrite);
	rewrite.pairs_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing recapture", ALLOCSET_DEFAULT_SIZES);
	rewrite.site =
		capture_site(stream->parts[PART_RESULT], stream->parts[PART_INBOX], types, columns->natts);
	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	inbox = inbox_open(stream, true);
	inbox_read(inbox, rewrite.batch, rewrite_group, &rewrite);
	inbox_close(inbox, true);
	batch_flush(rewrite.batch);
	MemoryContextDelete(rewrite.pairs_memory);
	capture_flush(stream->parts[PART_RESULT]);
	PopActiveSnapshot();
	FreeExprContext(context, true);
	CommandCounterIncrement();
}

/* After the ALTER TABLE. */
void
recapture_end(const Recapture *recapture)
{
	Stream *stream = catalog_read(recapture->result, NULL);
	Bitmapset *attributes = NULL;
	Definition *definition;
	Identity caller;

	/* The same command may have ended the stream, by a drop with CASCADE. */
	if (stream == NULL || !stream_can_run(stream))
		return;

	stream_turn(stream, recapture->source);
	for (int number = -1; (number = bms_next_member(recapture->attributes, number)) >= 0;)
	{
		if (OidIsValid(get_atttype(stream->parts[PART_SOURCE], (AttrNumber) number)))
			attributes = bms_add_member(attributes, number);
	}
	capture_only(stream, recapture, attributes);
	definition = definition_load(stream);
	if (!definition_is_cascade(definition))
		triggers_create(stream, definition);
	relations_tie_to_result(stream);

	caller = stream_become_owner(stream);
	convert_rows(stream, recapture, definition);
	sql_return_to(caller);
}
