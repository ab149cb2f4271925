/*
 * notify.c
 *		Sends a pass's NOTIFY.
 *
 * The server cannot prepare a transaction that has sent one. Its error would blame a command that
 * the user never ran, so ours comes first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"

#include "stream/step/notify.h"

/* The outermost level that has a notification of ours to send. */
static SubTransactionId sent_by = InvalidSubTransactionId;

static void
at_transaction_event(XactEvent event, void *argument)
{
	bool sent = sent_by != InvalidSubTransactionId;

	sent_by = InvalidSubTransactionId;
	if (sent && event == XACT_EVENT_PRE_PREPARE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction in which a stream has written results"),
				errdetail("A pass that writes results sends a NOTIFY, which cannot be prepared."),
				errhint("Run the pass in a transaction of its own, or leave it to the worker."));
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId level, SubTransactionId parent,
						void *argument)
{
	if (sent_by == level && event == SUBXACT_EVENT_COMMIT_SUB)
		sent_by = parent;
	else if (sent_by == level && event == SUBXACT_EVENT_ABORT_SUB)
		sent_by = InvalidSubTransactionId;
}

/* "stream" is its qualified name. */
void
notify_results(const char *stream)
{
	static bool watching;

	if (!watching)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		watching = true;
	}
	Async_Notify("windowing", stream);
	if (sent_by == InvalidSubTransactionId)
		sent_by = GetCurrentSubTransactionId();
}
