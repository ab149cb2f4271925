/*
 * stretch.h
 *		Neighbouring points of a line, summed up.
 */
#ifndef WINDOWING_STRETCH_H
#define WINDOWING_STRETCH_H

#include "utils/numeric.h"

#include "line/line.h"

typedef struct Sample
{
	int64 time;
	int64 arrival;
	Datum value;
} Sample;

/* All zeroes for no points. It owns its values. The totals are from its first point to its last. */
typedef struct Stretch
{
	LinePoint first;
	LinePoint last;
	double total;	 /* the area, or the rise of a float */
	double held;	 /* for how long some value holds */
	Numeric exact;	 /* the rise of any other type; NULL for 0 */
	bool overflowed; /* that of a numeric did */
} Stretch;

/* These allocate in the current memory context. What is added must be later than what is there. */
extern void stretch_extend(const Line *line, Stretch *stretch, const Sample *samples, int count);
extern void stretch_join(const Line *line, Stretch *stretch, const Stretch *later);
extern void stretch_clear(const Line *line, Stretch *stretch);
extern NullableDatum stretch_finish(const Line *line, LinePoint carried, const Stretch *within,
									Span window);
extern void stretch_pack(const Line *line, const Stretch *stretch, StringInfo out);
extern void stretch_unpack(const Line *line, ByteReader *in, Stretch *stretch);

#endif /* WINDOWING_STRETCH_H */
