/*
 * blame.c
 *		Tells the errors that a value causes from those of the server or the schema.
 *
 * Mostly the SQLSTATE decides. Functions may raise any code for a value, their authors' own included,
 * and a cast of NaN to an integer is "not supported". So it is the codes that blame something else
 * that are listed.
 *
 * Some codes cannot decide. Many functions report bad input as an internal error, and a cast to
 * regclass raises the same code for a value as the parser does for a dropped table. There the phase
 * counts: an error that came while a function's text was being parsed, or from this extension's own
 * code, is not a value's. What remains is BLAME_UNCLEAR.
 */
#include "postgres.h"

#include "support/blame.h"
#include "textdomain.h"

/* Did a function fail to compile, or one of its statements fail to parse? */
static bool
is_in_function_text(const ErrorData *error)
{
	/* PL/pgSQL gives no position for the missing table of a %ROWTYPE. */
	return error->internalquery != NULL || (error->sqlerrcode == ERRCODE_UNDEFINED_TABLE &&
											strcmp(error->domain, PG_TEXTDOMAIN("plpgsql")) == 0);
}

Blame
blame_for(const ErrorData *error)
{
	switch (error->sqlerrcode)
	{
		case ERRCODE_SYNTAX_ERROR:
		case ERRCODE_INVALID_NAME:
			return BLAME_DATA;
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
		case ERRCODE_INDETERMINATE_COLLATION:
		case ERRCODE_UNDEFINED_COLUMN:
		case ERRCODE_DATATYPE_MISMATCH:
		case ERRCODE_INVALID_FUNCTION_DEFINITION:
		case ERRCODE_DATA_CORRUPTED:
		case ERRCODE_INDEX_CORRUPTED:
			return BLAME_SYSTEM;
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
			return BLAME_SYSTEM;
		case ERRCODE_INVALID_CATALOG_NAME:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_INTERNAL_ERROR:
			return is_in_function_text(error) || strcmp(error->domain, TEXTDOMAIN) == 0
					   ? BLAME_SYSTEM
					   : BLAME_UNCLEAR;
		default:
			return BLAME_DATA;
	}
}
