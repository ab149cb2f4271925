/*
 * rejoin.c
 *		Subtracts source rows as they were joined, and adds them as they join now (rule 15).
 *
 * That takes the joined table as it was before its changes. A subquery stands in for it: the table, less the
 * few rows that are like a changed one, and then a list of what those rows were.
 *
 * The source may have changed as well, as when an order is deleted with its items. So its own inbox is read
 * first, against that same subquery. Then the windows have just the source's present rows, with their former
 * partners, and each row that a changed partner could match is moved on to its present ones.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/partner_set.h"
#include "stream/correct/rejoin.h"
#include "stream/join/withdrawals.h"
#include "stream/step/input.h"
#include "stream/step/source_scan.h"
#include "support/subplan.h"

typedef struct ChangedPartner
{
	GroupKind kind;
	Key row;
} ChangedPartner;

/* One joined table's changes. */
typedef struct Changes
{
	PartnerSet *set;
	List *partners;
} Changes;

struct Rejoin
{
	Triage *triage;
	bool is_possible;
	MemoryContext memory;
	Changes *changes; /* for each source */
	bool has_any;
};

/* Rows of a joined table, gathered in memory. */
typedef struct Gathering
{
	TupleDesc columns;
	MemoryContext memory;
	List *rows; /* Keys */
} Gathering;

/* It is possible only if the step reads all that is in the inboxes. */
Rejoin *
rejoin_create(Triage *triage, bool is_possible)
{
	Rejoin *rejoin = palloc(sizeof(Rejoin));

	*rejoin = (Rejoin){triage, is_possible && triage->keeps_slices, CurrentMemoryContext,
					   palloc0(triage->step->stream->nsources * sizeof(Changes))};
	return rejoin;
}

static Key *
copy_row(TupleDesc columns, Key row)
{
	Key *copy = palloc(sizeof(Key));

	*copy = (Key){palloc0(columns->natts * sizeof(Datum)), palloc(columns->natts * sizeof(bool))};
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		copy->isnull[i] = row.isnull[i];
		if (!row.isnull[i])
			copy->values[i] = datumCopy(row.values[i], column->attbyval, column->attlen);
	}
	return copy;
}

/* A row that is listed as unmatched is in the source, but in no window, so it must not be moved on. */
static bool
can_take(Rejoin *rejoin, const TimeJoin *join, Span sources)
{
	Step *step = rejoin->triage->step;
	const Changes *changes = &rejoin->changes[join->source];

	return rejoin->is_possible && triage_can_subtract(rejoin->triage) &&
		   list_length(changes->partners) < PARTNER_SET_ROWS &&
		   !frozen_overlaps(step->progress, sources) &&
		   !span_overlaps(waiting_marks(step->execution->waiting, join)->unsure, sources) &&
		   step->inputs[step->definition->joined_to->number].progress->retry_at == DT_NOEND &&
		   !bms_is_member(0 - FirstLowInvalidHeapAttributeNumber,
						  source_columns_read(&join->use.table));
}

/* For a changed row of the table that the step is turned to. Returns false if it cannot be followed. */
bool
rejoin_offer(Rejoin *rejoin, const TimeJoin *join, GroupKind kind, Key row, Span sources)
{
	Step *step = rejoin->triage->step;
	Changes *changes = &rejoin->changes[join->source];
	ChangedPartner *partner;
	MemoryContext caller;

	if (!can_take(rejoin, join, sources))
		return false;
	caller = MemoryContextSwitchTo(rejoin->memory);
	if (changes->set == NULL)
		changes->set = partner_set_create(step, join);
	partner_set_add(changes->set, row, sources);
	partner = palloc(sizeof(ChangedPartner));
	*partner = (ChangedPartner){kind, *copy_row(step->definition->captured, row)};
	changes->partners = lappend(changes->partners, partner);
	MemoryContextSwitchTo(caller);
	rejoin->has_any = true;
	return true;
}

static void
gather_rows(Batch *batch, void *context)
{
	Gathering *gathering = context;
	MemoryContext caller = MemoryContextSwitchTo(gathering->memory);

	for (int row = 0, at = 0; row < batch->count; row++, at += batch->desc->natts)
		gathering->rows =
			lappend(gathering->rows,
					copy_row(gathering->columns, (Key){batch->values + at, batch->isnull + at}));
	MemoryContextSwitchTo(caller);
}

/* The joined table's rows that met a condition before the changes. They are Keys. */
static List *
former_rows(const Changes *changes, const char *condition)
{
	const Definition *joined = changes->set->joined;
	Gathering gathering = {joined->captured, CurrentMemoryContext};
	Batch *batch = batch_create(joined->captured, gather_rows, &gathering);
	Withdrawals *added = withdrawals_create(joined->captured, CurrentMemoryContext);
	StringInfoData select;
	ListCell *lc;

	initStringInfo(&select);
	for (int i = 0; i < joined->captured->natts; i++)
		appendStringInfo(&select, "%s %s", i > 0 ? "," : "SELECT",
						 definition_source_column(joined, i));
	appendStringInfo(&select, " FROM %s AND %s", source_scan_from(joined, NULL), condition);
	batch_add_query(batch, select.data, NIL);
	batch_flush(batch);

	foreach(lc, changes->partners)
	{
		ChangedPartner *partner = lfirst(lc);

		if (triage_sign(partner->kind) > 0)
			withdrawals_add(added, partner->row, 0);
		else
			gathering.rows = lappend(gathering.rows, &partner->row);
	}
	while (withdrawals_load(added))
	{
		foreach(lc, gathering.rows)
		{
			if (withdrawals_take(added, *(Key *) lfirst(lc), 0))
				gathering.rows = foreach_delete_current(gathering.rows, lc);
		}
	}
	return gathering.rows;
}

/*
 * Appends a value for each of the table's attributes: the captured column itself, or else its value in a row.
 * The query reads none of the others.
 */
static void
append_values(StringInfo sql, const Definition *joined, const Key *row)
{
	int width = list_length(joined->source.entry->eref->colnames);
	int place = 0;

	for (int attribute = 1; attribute <= width; attribute++)
	{
		const Var *column =
			place < joined->captured->natts ? list_nth(joined->captured_vars, place) : NULL;

		appendStringInfoString(sql, attribute > 1 ? ", " : "");
		if (column == NULL || column->varattno != attribute)
		{
			appendStringInfoString(sql, "NULL::pg_catalog.bool");
			continue;
		}
		appendStringInfo(sql, "%s::%s",
						 row == NULL ? definition_source_column(joined, place)
						 : row->isnull[place]
							 ? "NULL"
							 : sql_literal(getBaseType(column->vartype), row->values[place]),
						 sql_type_name(column->vartype, column->vartypmod, InvalidOid));
		place++;
	}
}

static Query *
former_table(const Changes *changes)
{
	const Definition *joined = changes->set->joined;
	char *condition = partner_set_own_condition(changes->set);
	List *rows = former_rows(changes, condition);
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT * FROM (SELECT ");
	append_values(&sql, joined, NULL);
	appendStringInfo(&sql, " FROM %s AND (%s) IS NOT TRUE", source_scan_from(joined, NULL),
					 condition);
	foreach(lc, rows)
	{
		appendStringInfoString(&sql,
							   foreach_current_index(lc) == 0 ? " UNION ALL VALUES (" : ", (");
		append_values(&sql, joined, lfirst(lc));
		appendStringInfoChar(&sql, ')');
	}
	appendStringInfoString(&sql, ") AS former");
	return subplan_parse(sql.data);
}

/* Returns whether it has anything to do. If so, rows are joined to their former partners from now on. */
bool
rejoin_begin(Rejoin *rejoin)
{
	Step *step = rejoin->triage->step;

	if (rejoin->has_any)
		source_scan_lock_late(step->execution);
	for (int i = 0; i < step->stream->nsources; i++)
	{
		if (rejoin->changes[i].set != NULL)
			waiting_stand_ins(step->execution->waiting)[i] = former_table(&rejoin->changes[i]);
	}
	return rejoin->has_any;
}

/* For the branch that the step is turned to. */
static void
join_again(Rejoin *rejoin, GroupKind kind, bool *is_refused)
{
	Step *step = rejoin->triage->step;
	char *condition = NULL;
	ListCell *lc;

	foreach(lc, step->definition->joins)
	{
		const PartnerSet *set = rejoin->changes[((TimeJoin *) lfirst(lc))->source].set;

		if (set != NULL)
			condition = psprintf("%s OR %s", condition != NULL ? condition : "false",
								 partner_set_source_condition(set));
	}
	if (condition != NULL)
		(void) input_read_source(step, triage_judge_rejoined(rejoin->triage, kind, is_refused),
								 condition);
}

/* Which of the changes some window has not taken is not known. */
static void
list_changes(Step *step, const Changes *changes)
{
	JoinMarks *marks = waiting_marks(step->execution->waiting, changes->set->join);
	ListCell *lc;

	marks->unsure = span_union(marks->unsure, dirty_hull(changes->set->sources));
	foreach(lc, changes->partners)
	{
		const ChangedPartner *partner = lfirst(lc);

		late_add_row(step->late, LATE_FROZEN, triage_detail(partner->kind), partner->row);
	}
}

void
rejoin_finish(Rejoin *rejoin)
{
	Step *step = rejoin->triage->step;
	bool is_refused = false;

	if (!rejoin->has_any)
		return;
	foreach_branch(step)
		join_again(rejoin, GROUP_REMOVED, &is_refused);
	for (int i = 0; i < step->stream->nsources; i++)
		waiting_stand_ins(step->execution->waiting)[i] = NULL;
	foreach_branch(step)
		join_again(rejoin, GROUP_ADDED, &is_refused);
	foreach_input(step)
	{
		if (is_refused && rejoin->changes[step->definition->number].set != NULL)
			list_changes(step, &rejoin->changes[step->definition->number]);
	}
}
