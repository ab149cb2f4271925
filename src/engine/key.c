/*
 * key.c
 *		Ordering and copying keys.
 *
 * Keys are sorted only to bring equal ones together, so the cheapest order that does is used.
 * NULL is equal to NULL.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "engine/key.h"

/* Under a deterministic collation only identical strings are equal, just as under "C". */
Oid
key_collation(Oid collation)
{
	if (OidIsValid(collation) && get_collation_isdeterministic(collation))
		return C_COLLATION_OID;
	return collation;
}

/* Two values of this column are then equal if the operator puts neither before the other. */
void
key_set_order(KeyDesc *desc, int place, Oid less, Oid collation)
{
	KeyColumn *column = &desc->columns[place];

	column->less = less;
	column->collation = collation;
	column->sort = (SortSupportData){.ssup_cxt = CurrentMemoryContext, .ssup_collation = collation};
	PrepareSortSupportFromOrderingOp(less, &column->sort);
}

/* Describes "count" columns of a row, from the one at index "first". */
KeyDesc *
key_desc_create(TupleDesc row, int first, int count)
{
	KeyDesc *desc = palloc0(offsetof(KeyDesc, columns) + count * sizeof(KeyColumn));

	desc->count = count;
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row, first + i);
		KeyColumn *column = &desc->columns[i];
		Oid less = lookup_type_cache(attribute->atttypid, TYPECACHE_LT_OPR)->lt_opr;

		column->type = attribute->atttypid;
		column->length = attribute->attlen;
		column->byval = attribute->attbyval;
		if (!OidIsValid(less))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a key of type %s cannot be indexed", format_type_be(column->type)),
					errhint("Cast it to a type that can be sorted, such as text."));
		key_set_order(desc, i, less, key_collation(attribute->attcollation));
	}
	return desc;
}

int
key_compare(KeyDesc *desc, Key a, Key b)
{
	for (int i = 0; i < desc->count; i++)
	{
		int order = ApplySortComparator(a.values[i], a.isnull[i], b.values[i], b.isnull[i],
										&desc->columns[i].sort);

		if (order != 0)
			return order;
	}
	return 0;
}

/* Of two keys with different prefixes, the one with the lesser comes first. */
int64
key_prefix(const KeyDesc *desc, Key key)
{
	const SortSupportData *sort = &desc->columns[0].sort;

	if (desc->count == 0 || sort->ssup_reverse ||
		(sort->comparator != ssup_datum_int32_cmp && sort->comparator != ssup_datum_signed_cmp))
		return 0;
	if (key.isnull[0])
		return PG_INT64_MAX;
	return sort->comparator == ssup_datum_int32_cmp ? DatumGetInt32(key.values[0])
													: DatumGetInt64(key.values[0]);
}

/* Equal keys have the same hash only if they have the same bytes. */
uint32
key_hash_bytes(const KeyDesc *desc, Key key)
{
	uint32 hash = 0;

	for (int i = 0; i < desc->count; i++)
	{
		const KeyColumn *column = &desc->columns[i];
		uint64 word = key.isnull[i] ? 0 : key.values[i];

		if (!key.isnull[i] && !column->byval)
			word = datum_image_hash(key.values[i], false, column->length);
		hash = murmurhash32(hash * 31 + ((uint32) word ^ (uint32) (word >> 32) * 0x9E3779B1U));
	}
	return hash;
}

/* Sorts rows by the key that begins at index "first", and then by so many int8s that follow it. */
Tuplesortstate *
key_begin_sort(const KeyDesc *desc, TupleDesc row, int first, int nnumbers)
{
	int count = desc->count + nnumbers;
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));

	for (int i = 0; i < count; i++)
	{
		columns[i] = (AttrNumber) (first + i + 1);
		operators[i] = i < desc->count ? desc->columns[i].less : Int8LessOperator;
		collations[i] = i < desc->count ? desc->columns[i].collation : InvalidOid;
	}
	return tuplesort_begin_heap(row, count, columns, operators, collations,
								palloc0(count * sizeof(bool)), work_mem, NULL, TUPLESORT_NONE);
}

/* A copy in the current memory context. */
Key
key_copy(const KeyDesc *desc, Key key)
{
	Key copy;

	copy.values = palloc(desc->count * (sizeof(Datum) + sizeof(bool)));
	copy.isnull = (bool *) (copy.values + desc->count);
	for (int i = 0; i < desc->count; i++)
	{
		const KeyColumn *column = &desc->columns[i];

		copy.isnull[i] = key.isnull[i];
		copy.values[i] =
			key.isnull[i] ? (Datum) 0 : datumCopy(key.values[i], column->byval, column->length);
	}
	return copy;
}
