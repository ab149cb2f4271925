/*
 * limit.c
 *		windowing.max_memory: an error, where the kernel would otherwise end the server.
 *
 * It is not a data error. A pass that meets it is rolled back and tried again, so no row is lost.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/memutils.h"

#include "support/limit.h"

#define MAX_MEMORY_DEFAULT_KB (1024 * 1024)
#define MAX_MEMORY_LEAST_KB 1024

static int max_memory_kb = MAX_MEMORY_DEFAULT_KB;

void
limit_init(void)
{
	DefineCustomIntVariable(
		"windowing.max_memory", "Sets the maximum memory for what windowing cannot spill to disk.",
		"It applies to the slices of one window, and to the watermarks and late rows that one pass holds.",
		&max_memory_kb, MAX_MEMORY_DEFAULT_KB, MAX_MEMORY_LEAST_KB, MAX_KILOBYTES, PGC_USERSET,
		GUC_UNIT_KB, NULL, NULL, NULL);
}

/* "what" names the context's contents, in the plural. "remedy" is an order, in lower case. */
void
limit_check(MemoryContext context, const char *what, const char *remedy)
{
	if (MemoryContextMemAllocated(context, true) / 1024 > (Size) max_memory_kb)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("%s need more than windowing.max_memory (%s)", what,
					   GetConfigOptionByName("windowing.max_memory", NULL, false)),
				errhint("Raise windowing.max_memory, or %s.", remedy));
}
