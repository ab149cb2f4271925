/*
 * weights.h
 *		Exact sums of weights, kept as integers by decimal place.
 */
#ifndef WINDOWING_WEIGHTS_H
#define WINDOWING_WEIGHTS_H

/* An amount at place P stands for amount * WEIGHT_BASE ^ P. These places hold any numeric. */
#define WEIGHT_BASE 1000000000
#define WEIGHT_LEAST_PLACE (-2000)
#define WEIGHT_GREATEST_PLACE 15000

/* The places below those count the weights that are not finite. */
#define WEIGHT_NAN (WEIGHT_LEAST_PLACE - 1)
#define WEIGHT_INFINITY (WEIGHT_LEAST_PLACE - 2)
#define WEIGHT_MINUS_INFINITY (WEIGHT_LEAST_PLACE - 3)

typedef struct WeightPart
{
	int64 place;
	int64 active;
	int64 total;
} WeightPart;

/* An active and a total weight. The parts are in order of place, and none is zero in both. */
typedef struct Weights
{
	WeightPart *parts;
	int count;
	int capacity;
} Weights;

extern void weights_add(Weights *weights, int64 place, int64 active, int64 total);
extern void weights_add_value(Weights *weights, Datum value, Oid type);
extern void weights_copy(Weights *to, const Weights *from);
extern bool weights_equal(const Weights *a, const Weights *b);
extern Datum weights_numeric(const Weights *weights, bool active);

#endif /* WINDOWING_WEIGHTS_H */
