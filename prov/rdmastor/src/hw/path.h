/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a path is asked for by. The answer is a struct ibv_path_record. */
#ifndef RS_HW_PATH_H
#define RS_HW_PATH_H

#include <endian.h>
#include <string.h>

#include <infiniband/sa.h>

#include "base/util.h"

#define RS_PATH_REVERSIBLE 0x80U
/* In the MTU, the rate and the lifetime, a selector stands above the value. */
#define RS_PATH_VALUE_MASK 0x3fU
#define RS_PATH_EXACTLY 0x80U
#define RS_PATH_SL_MASK 0xfU
/* The top bit only tells a full member from a limited one. */
#define RS_PKEY_MASK 0x7fffU

/* It has no padding. */
struct rs_path_key {
	union ibv_gid sgid;
	union ibv_gid dgid;
	uint16_t pkey;
	/*
	 * The class of service: a type of service, and a well-known port or 0.
	 */
	uint16_t tos;
	uint32_t service;
};

static inline bool rs_gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline bool rs_path_key_equal(const struct rs_path_key *a,
				     const struct rs_path_key *b)
{
	return rs_gid_equal(&a->dgid, &b->dgid) &&
	       rs_gid_equal(&a->sgid, &b->sgid) && a->pkey == b->pkey &&
	       a->tos == b->tos && a->service == b->service;
}

/*
 * Whether a queue pair that was set up by one record would work by the other.
 */
static inline bool rs_path_equivalent(const struct ibv_path_record *a,
				      const struct ibv_path_record *b)
{
	return rs_gid_equal(&a->dgid, &b->dgid) && a->dlid == b->dlid &&
	       a->slid == b->slid &&
	       !(be16toh(a->qosclass_sl ^ b->qosclass_sl) & RS_PATH_SL_MASK) &&
	       !((a->mtu ^ b->mtu) & RS_PATH_VALUE_MASK);
}

/* Every bit of the result depends on every bit of @hash and of @word. */
static inline uint64_t rs_hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return hash ^ hash >> 32;
}

static inline uint64_t rs_path_key_hash(const struct rs_path_key *key)
{
	uint64_t words[sizeof(*key) / sizeof(uint64_t)], hash = 0;

	memcpy(words, key, sizeof(words));
	for (size_t i = 0; i < RS_ARRAY_SIZE(words); i++)
		hash = rs_hash_mix(hash, words[i]);
	return hash;
}

#endif
