/*
 * pace.c
 *		windowing.max_step_time: sizes the worker's passes by how long the last ones took.
 *
 * A pass cannot just stop at a deadline, since most of a row's cost comes after the last row has been
 * read, when the windows are written. So it is given an amount of work, and its duration corrects the
 * amount for the next one.
 *
 * Some of a pass's cost does not depend on that amount. If that alone took up the time, passes would shrink
 * until a backlog never ended. So a pass may always work for as long again as its fixed cost.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/timestamp.h"

#include "support/pace.h"

#define DEFAULT_STEP_MS 5000
#define LEAST_STEP_MS 10

/* Most streams are faster than this, and find out within a few passes. */
#define FIRST_PER_MS 50.0
#define MAX_CHANGE 4.0
#define SLOWDOWN_AFTER_FAILURE 8.0

/* With less, a pass would spend its time on getting ready. */
#define LEAST_AMOUNT 100

/* So that scans take a tenth of the time. */
#define REST_PER_SCAN 9

static int max_step_ms = DEFAULT_STEP_MS;

void
pace_init(void)
{
	DefineCustomIntVariable(
		"windowing.max_step_time", "Sets about how long one of the worker's transactions may take.",
		"A backlog, a backfill or a correction that would take longer is done in several.",
		&max_step_ms, DEFAULT_STEP_MS, LEAST_STEP_MS, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL,
		NULL);
}

static double
rate_of(const Pace *pace, Workload workload)
{
	return pace->speeds[workload].per_ms > 0 ? pace->speeds[workload].per_ms : FIRST_PER_MS;
}

/* A pass may have failed because of its size, as at temp_file_limit. */
void
pace_slow_down(Pace *pace)
{
	for (Workload workload = 0; workload < WORKLOADS; workload++)
		pace->speeds[workload].per_ms =
			Max(rate_of(pace, workload) / SLOWDOWN_AFTER_FAILURE, 1.0 / INT_MAX);
}

Allowance
allowance_begin(const Pace *pace)
{
	return (Allowance){*pace, GetCurrentTimestamp()};
}

static int64
granted(const Allowance *allowance, Workload workload)
{
	double amount = rate_of(&allowance->pace, workload) * max_step_ms;

	return (int64) Max(LEAST_AMOUNT, Min(amount, (double) (PACE_UNLIMITED / 2)));
}

/* There is always a little, so that each part of a pass gets on. */
int64
allowance_left(const Allowance *allowance, Workload workload)
{
	if (allowance == NULL)
		return PACE_UNLIMITED;
	return Max(granted(allowance, workload) - allowance->used[workload], LEAST_AMOUNT);
}

void
allowance_use(Allowance *allowance, Workload workload, int64 amount)
{
	if (allowance != NULL)
		allowance->used[workload] += amount;
}

bool
allowance_is_used_up(const Allowance *allowance, Workload workload)
{
	return allowance != NULL && allowance->used[workload] >= granted(allowance, workload);
}

void
allowance_add_overhead(Allowance *allowance, TimestampTz since)
{
	if (allowance != NULL)
		allowance->overhead += Max(GetCurrentTimestamp() - since, 0);
}

static int64
working_time(const Allowance *allowance)
{
	return Max(max_step_ms * INT64CONST(1000) - allowance->overhead, allowance->overhead);
}

static int64
time_worked(const Allowance *allowance)
{
	return GetCurrentTimestamp() - allowance->began_at - allowance->overhead;
}

/* In microseconds. It may be negative. */
int64
allowance_time_left(const Allowance *allowance)
{
	return working_time(allowance) - time_worked(allowance);
}

bool
allowance_permits_scan(const Allowance *allowance)
{
	return allowance == NULL || GetCurrentTimestamp() >= allowance->pace.next_scan_at;
}

/* With "has_scanned", that took the whole source. */
void
allowance_add_correcting(Allowance *allowance, TimestampTz since, bool has_scanned)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 took = Max(now - since, 0);

	if (allowance == NULL)
		return;
	allowance->correcting += took;
	if (has_scanned)
		allowance->pace.next_scan_at = now + took * REST_PER_SCAN;
}

/* Two passes of very different sizes tell the fixed cost. */
static void
compare_with_earlier(Speed *speed, double amount, double took)
{
	if (amount < 1.5 * speed->amount && speed->amount < 1.5 * amount)
		return;
	if (speed->amount > 0)
		speed->fixed = Min(took - amount * (took - speed->took) / (amount - speed->amount),
						   Min(took, speed->took));
	speed->amount = amount;
	speed->took = took;
}

/* Returns the pace for the next pass. One that was quick and had work to spare keeps its size. */
Pace
allowance_end(const Allowance *allowance)
{
	Pace pace = allowance->pace;
	double took = (double) Max(time_worked(allowance) - allowance->correcting, 1);

	for (Workload workload = 0; workload < WORKLOADS; workload++)
	{
		Speed *speed = &pace.speeds[workload];
		double amount = (double) allowance->used[workload];
		bool is_used_up = allowance_is_used_up(allowance, workload);
		double factor;

		if (is_used_up)
			compare_with_earlier(speed, amount, took);
		speed->fixed = Min(speed->fixed, took);
		factor = Max((double) working_time(allowance), 2 * speed->fixed) / took;
		if (is_used_up || (amount > 0 && factor < 1))
			speed->per_ms = amount * Max(1 / MAX_CHANGE, Min(factor, MAX_CHANGE)) / max_step_ms;
	}
	return pace;
}

/* windowing.max_step_time, in microseconds. */
int64
pace_step_time(void)
{
	return max_step_ms * INT64CONST(1000);
}
