/*
 * source_list.c
 *		Answers questions about the list of a definition's sources.
 */
#include "postgres.h"

#include "stream/definition/definition.h"

List *
sources_joined_to(const Definition *branch)
{
	List *joined = NIL;
	ListCell *lc;

	foreach(lc, branch->sources)
	{
		if (((Definition *) lfirst(lc))->joined_to == branch)
			joined = lappend(joined, lfirst(lc));
	}
	return joined;
}

/* The branches come first among the sources. */
int
sources_count_branches(const Definition *definition)
{
	int count = 1;

	while (count < list_length(definition->sources) &&
		   sources_nth(definition, count)->joined_to == NULL)
		count++;
	return count;
}

/* Is a test true of every branch? */
bool
sources_all(const Definition *definition, bool (*test)(const Definition *branch))
{
	for (int i = sources_count_branches(definition) - 1; i >= 0; i--)
	{
		if (!test(sources_nth(definition, i)))
			return false;
	}
	return true;
}

/* Does no earlier source have its table? Only such a one adds its rows to the stream's counts. */
bool
sources_is_first_of_table(const Definition *definition)
{
	for (int i = 0; i < definition->number; i++)
	{
		if (sources_nth(definition, i)->source.relid == definition->source.relid)
			return false;
	}
	return true;
}
