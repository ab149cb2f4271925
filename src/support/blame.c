/*
 * blame.c
 *		Tells the errors that a value causes from those of the server or the schema.
 *
 * Mostly the SQLSTATE's class decides. But many functions report bad input as an internal error,
 * and a cast to regclass raises the same code for a value as the parser does for a dropped table.
 * There, what counts is who raised the error: a function, or the machinery that runs it.
 */
#include "postgres.h"

#include "support/blame.h"
#include "textdomain.h"

/* How the names of the machinery's source files begin. */
static const char *const machinery_files[] = {
	/* Planning and running a statement */
	"attmap", "clauses", "exec", "expandedrecord", "functions", "node", "parse_coerce",
	"parse_func", "parse_relation", "pl_", "plancat", "spi.", "tupconvert", "tupdesc",
	/* Tables and indexes */
	"brin", "detoast", "genam", "gin", "gist", "hash", "heap", "indexam", "nbt", "relation.", "spg",
	"tableam", "toast",
	/* Files, locks and transactions */
	"buffile", "bufmgr", "bufpage", "fd.", "localbuf", "lock.", "logtape", "lwlock", "md.",
	"multixact", "resowner", "slru", "smgr", "snapmgr", "tuplesort", "tuplestore", "xact", "xlog",
	/* Catalogs, libraries and settings */
	"dfmgr", "fmgr", "funcapi", "guc", "lsyscache", "plancache", "relcache", "syscache", "ts_cache",
	"typcache",
	/* Other servers, whose errors postgres_fdw and dblink pass on */
	"connection.", "dblink"};

/* How those messages about catalogs and types begin that any file may raise. */
static const char *const machinery_messages[] = {"cache lookup failed", "could not identify"};

static bool
begins_with_any(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; text != NULL && i < count; i++)
	{
		if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

/* Did a function fail to compile, or one of its statements fail to parse? */
static bool
is_in_function_text(const ErrorData *error)
{
	const char *compiling =
		dgettext(PG_TEXTDOMAIN("plpgsql"), "compilation of PL/pgSQL function \"%s\" near line %d");

	return error->internalquery != NULL ||
		   (error->context != NULL &&
			strncmp(error->context, compiling, strcspn(compiling, "%")) == 0);
}

static bool
is_raised_by_function(const ErrorData *error)
{
	const char *file = error->filename != NULL ? error->filename : "";

	if (error->funcname != NULL && strcmp(error->funcname, "exec_stmt_raise") == 0)
		return true;
	return strcmp(error->domain, TEXTDOMAIN) != 0 && !is_in_function_text(error) &&
		   !begins_with_any(file, machinery_files, lengthof(machinery_files)) &&
		   strstr(file, "fdw") == NULL &&
		   !begins_with_any(error->message_id, machinery_messages, lengthof(machinery_messages));
}

/*
 * Functions may raise any code for a value, their authors' own included, and a cast of NaN to an
 * integer is "not supported". So it is the classes that blame something else that are listed.
 */
bool
blame_is_on_data(const ErrorData *error)
{
	switch (error->sqlerrcode)
	{
		case ERRCODE_SYNTAX_ERROR:
		case ERRCODE_INVALID_NAME:
			return true;
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
		case ERRCODE_INDETERMINATE_COLLATION:
		case ERRCODE_DATA_CORRUPTED:
		case ERRCODE_INDEX_CORRUPTED:
			return false;
		default:
			break;
	}

	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
		case ERRCODE_INVALID_TRANSACTION_TERMINATION:
		case ERRCODE_SAVEPOINT_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case MAKE_SQLSTATE('7', '2', '0', '0', '0'): /* snapshot too old, before version 17 */
		case ERRCODE_CONFIG_FILE_ERROR:
		case ERRCODE_FDW_ERROR:
			return false;
		case ERRCODE_INVALID_CATALOG_NAME:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_INTERNAL_ERROR:
			return is_raised_by_function(error);
		default:
			return true;
	}
}
