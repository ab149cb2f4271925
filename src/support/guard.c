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

#include "support/blame.h"
#include "support/guard.h"

static ErrorData *
run_in_subtransaction(void (*work)(void *argument), void *argument, void (*end)(void))
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		work(argument);
		end();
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

	if (error != NULL && error->message == NULL)
		error->message = pstrdup("unknown error");
	return error;
}

/*
 * Returns NULL if the work succeeded. If it raised any error, its writes are undone, and the error is
 * returned in the current memory context. The work runs in that context too.
 */
ErrorData *
guard_catch(void (*work)(void *argument), void *argument)
{
	return run_in_subtransaction(work, argument, ReleaseCurrentSubTransaction);
}

/*
 * As guard_catch, for work that only reads. It is rolled back in any case, so it keeps no lock, and
 * does not make the running command's changes visible as a commit would.
 */
ErrorData *
guard_look(void (*work)(void *argument), void *argument)
{
	return run_in_subtransaction(work, argument, RollbackAndReleaseCurrentSubTransaction);
}

/* As guard_catch, but an error that cannot be the data's is raised again. */
ErrorData *
guard_try(void (*work)(void *argument), void *argument)
{
	ErrorData *error = guard_catch(work, argument);

	if (error != NULL && blame_for(error) == BLAME_SYSTEM)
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
	message = pstrdup(error->message);
	FreeErrorData(error);
	return message;
}
