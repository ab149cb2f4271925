/*
 * pace.h
 *		How much work one of the worker's passes takes on (rules 13 and 17).
 */
#ifndef WINDOWING_PACE_H
#define WINDOWING_PACE_H

#include "datatype/timestamp.h"

#define PACE_UNLIMITED PG_INT64_MAX

/* The work whose amount must be chosen before it is begun. */
typedef enum Workload
{
	WORK_ROWS,	/* that are read from the inbox, or in a backfill */
	WORK_SLICES /* stored ones, that a watermark comes to */
} Workload;

#define WORKLOADS (WORK_SLICES + 1)

typedef struct Speed
{
	double per_ms;
	double fixed; /* microseconds that a pass seems to take however little of this it does */

	/* Of the pass from which that was last worked out. */
	double amount;
	double took;
} Speed;

/* What a stream's passes have learned. No result depends on it, so it is not stored. It starts as zeros. */
typedef struct Pace
{
	Speed speeds[WORKLOADS];
	TimestampTz next_scan_at; /* of a source that has no index for corrections */
	int64 resume_at;		  /* the time at which a correction was broken off */
} Pace;

/* One pass's share of the work. The functions take NULL for a pass that does all at once. */
typedef struct Allowance
{
	Pace pace;
	TimestampTz began_at;
	int64 overhead;	  /* microseconds that a smaller share would not have saved */
	int64 correcting; /* microseconds in which windows were computed again */
	int64 used[WORKLOADS];
} Allowance;

extern void pace_init(void);
extern int64 pace_step_time(void);
extern void pace_slow_down(Pace *pace);

extern Allowance allowance_begin(const Pace *pace);
extern int64 allowance_left(const Allowance *allowance, Workload workload);
extern void allowance_use(Allowance *allowance, Workload workload, int64 amount);
extern bool allowance_is_used_up(const Allowance *allowance, Workload workload);
extern void allowance_add_overhead(Allowance *allowance, TimestampTz since);
extern int64 allowance_time_left(const Allowance *allowance);
extern bool allowance_permits_scan(const Allowance *allowance);
extern void allowance_add_correcting(Allowance *allowance, TimestampTz since, bool has_scanned);
extern Pace allowance_end(const Allowance *allowance);

#endif /* WINDOWING_PACE_H */
