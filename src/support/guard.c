/*
 * guard.c
 *		Catches errors that are the fault of the data, in a subtransaction.
 *
 * Such an error would come again on every retry, so it is the row or the window that must go.
 * Any other error, such as a cancel, a full disk or a missing right, is passed on.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "support/guard.h"

/*
 * Functions may raise any code for a value, their authors' own included, and a cast of NaN to an
 * integer is "not supported". So it is the classes that blame the server or the schema that are listed.
 */
static bool
is_data_error(int code)
{
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
		case ERRCODE_INVALID_TRANSACTION_TERMINATION:
		case ERRCODE_SAVEPOINT_EXCEPTION:
		case ERRCODE_INVALID_CATALOG_NAME:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case MAKE_SQLSTATE('7', '2', '0', '0', '0'): /* snapshot too old, before version 17 */
		case ERRCODE_CONFIG_FILE_ERROR:
		case ERRCODE_FDW_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return false;
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			/* Input functions such as tsquery's, and casts to a regclass, raise these for a value. */
			return code == ERRCODE_SYNTAX_ERROR || code == ERRCODE_INVALID_NAME;
		default:
			return true;
	}
}

/*
 * Returns NULL if the work succeeded. If it raised a data error, its writes are undone, and the
 * error is returned in the current memory context. The work runs in that context too.
 */
ErrorData *
guard_try(void (*work)(void *argument), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		work(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error != NULL && !is_data_error(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

/* As guard_try, but gives only the error's message. */
char *
guard_run(void (*work)(void *argument), void *argument)
{
	ErrorData *error = guard_try(work, argument);
	char *message;

	if (error == NULL)
		return NULL;
	message = pstrdup(error->message != NULL ? error->message : "unknown error");
	FreeErrorData(error);
	return message;
}
