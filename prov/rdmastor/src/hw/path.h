/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* PathRecords (struct ibv_path_record), and the key of a query for one. */
#ifndef RS_HW_PATH_H
#define RS_HW_PATH_H

#include <endian.h>
#include <string.h>

#include <infiniband/sa.h>

#include "base/util.h"

#define RS_PATH_REVERSIBLE 0x80U
/* The top two bits of the MTU, rate and lifetime fields are a selector. */
#define RS_PATH_VALUE_MASK 0x3fU
#define RS_PATH_EXACTLY 0x80U
#define RS_PATH_SL_MASK 0xfU
/* The top bit only tells a full member from a limited one. */
#define RS_PKEY_MASK 0x7fffU

/* It has no padding, so it can be hashed and compared as bytes. */
struct rs_path_key {
	union ibv_gid sgid;
	union ibv_gid dgid;
	uint16_t pkey;
	/* For the SA's QoS policy: a ToS, and a well-known port or 0. */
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
	return !memcmp(a, b, sizeof(*a));
}

/* Whether a QP that was set up from one record is right by the other too. */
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
