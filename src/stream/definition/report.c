/*
 * report.c
 *		Finds the window of a query that groups by a bucket, such as date_trunc(), as reports do.
 *
 * The stored query stays as it was written. Only in a definition is the bucket replaced by its value for
 * the window, so that the rest of a stream sees a tumbling window whose column is not a range.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "stream/definition/definition.h"
#include "support/nodes.h"

static double
length_of(const Bucket *bucket)
{
	return (double) bucket->size.count * (bucket->size.in_months ? 30.0 * USECS_PER_DAY : 1);
}

static bool
cut_same_time(const Bucket *a, const Bucket *b)
{
	return equal(list_concat_unique(NIL, pull_var_clause((Node *) a->call.time, 0)),
				 list_concat_unique(NIL, pull_var_clause((Node *) b->call.time, 0)));
}

/* A call of tumble() comes first, and then the shortest. The others are keys. */
static Bucket *
choose(List *buckets)
{
	Bucket *best = NULL;
	List *named = NIL;
	ListCell *lc;

	foreach(lc, buckets)
	{
		if (((Bucket *) lfirst(lc))->calls_tumble)
			named = lappend(named, lfirst(lc));
	}
	foreach(lc, named != NIL ? named : buckets)
	{
		Bucket *bucket = lfirst(lc);

		if (best != NULL && !cut_same_time(best, bucket))
			ereport(
				ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("more than one time in GROUP BY could be the stream's window"),
				errhint(
					"Write the one by which rows arrive, and only that, as in lower(tumble(ts, '1 day', 'Europe/Paris'))."));
		if (best == NULL || length_of(bucket) < length_of(best))
			best = bucket;
	}
	return best;
}

static List *
buckets_among(List *groups, Bucket *(*read)(Expr *) )
{
	List *buckets = NIL;
	ListCell *lc;

	foreach(lc, groups)
	{
		Bucket *bucket = read(lfirst(lc));

		if (bucket != NULL)
			buckets = lappend(buckets, bucket);
	}
	return buckets;
}

/* The bucket that is the window among the items of a GROUP BY that has no other, or NULL. */
Bucket *
report_find_bucket(List *groups)
{
	List *buckets = buckets_among(groups, bucket_read);

	return choose(buckets != NIL ? buckets : buckets_among(groups, bucket_read_date));
}

static bool
follows_from(const Bucket *bucket, Node *item)
{
	return !checkExprHasSubLink(item) && !expression_returns_set(item) &&
		   !contain_var_clause(
			   replace_outside_aggregates(item, bucket->written, makeBoolConst(true, false), NIL));
}

/*
 * Has the select list and HAVING compute from the window what they computed from the bucket. Returns the
 * keys: the other items of GROUP BY, less those that only give the window another name.
 */
List *
report_use_window(Query *query, List *groups, const Bucket *bucket)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, groups)
	{
		if (!equal(lfirst(lc), bucket->written) &&
			(!contain_var_clause(lfirst(lc)) || !follows_from(bucket, lfirst(lc))))
			keys = lappend(keys, lfirst(lc));
	}
	query->targetList = (List *) replace_outside_aggregates((Node *) query->targetList,
															bucket->written, bucket->value, keys);
	query->havingQual =
		replace_outside_aggregates(query->havingQual, bucket->written, bucket->value, keys);
	return keys;
}

/*
 * If the select list has the bucket only with a cast, that will do for the window's column. Call this
 * before report_use_window.
 */
Bucket *
report_shown_bucket(const Query *query, Bucket *grouped)
{
	Bucket *cast = NULL;
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		const TargetEntry *target = lfirst(lc);
		Bucket *bucket;

		if (target->resjunk)
			continue;
		if (equal(target->expr, grouped->written))
			return grouped;
		if (cast == NULL && follows_from(grouped, (Node *) target->expr) &&
			(bucket = bucket_read(target->expr)) != NULL &&
			equal(bucket->call.item, grouped->call.item))
			cast = bucket;
	}
	return cast != NULL ? cast : grouped;
}
