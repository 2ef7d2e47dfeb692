/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* PathRecord queries to the subnet administrator (SA), as MADs through umad. */
#ifndef RS_HW_SA_H
#define RS_HW_SA_H

#include "hw/path.h"

struct rs_sa_port {
	char device[IBV_SYSFS_NAME_MAX];
	int number;
	union ibv_gid gid;
	/* Its first P_Key. */
	uint16_t pkey;
	uint16_t lid;
	uint16_t sm_lid;
	uint8_t sm_sl;
	/* The index of the default P_Key, by which the SA is reached. */
	uint16_t sm_pkey_index;
	/* A hash of the LID, the SM's LID and the P_Keys. */
	uint64_t fingerprint;
};

struct rs_sa {
	/* The caller owns it, and keeps it up to date. */
	const struct rs_sa_port *port;
	int id;
	int agent;
	/* For replies, which may be whole tables; it grows to fit. */
	void *buffer;
	size_t room;
};

enum rs_sa_status {
	RS_SA_ANSWERED,
	RS_SA_NO_PATH,
	/* Timed out, or told to try again. */
	RS_SA_BUSY,
	RS_SA_REFUSED,
};

/* The records are valid until the next rs_sa_next_answer(). */
struct rs_sa_answer {
	uint32_t id;
	enum rs_sa_status status;
	const char *records;
	size_t count;
	size_t stride;
};

/*
 * Needs no privilege. With no @device, or a @number of 0, it takes the first
 * that is active. Fails with -ENODEV, -ENETDOWN, or -EPROTONOSUPPORT on
 * Ethernet.
 */
int rs_sa_query_port(struct rs_sa_port *port, const char *device, int number);

/* Needs access to /dev/infiniband/umad*, which usually only root has. */
int rs_sa_open(struct rs_sa *sa, const struct rs_sa_port *port);
void rs_sa_close(struct rs_sa *sa);

/* Sends a Get, or for a DGID of zero a GetTable of all destinations. */
int rs_sa_ask(struct rs_sa *sa, const struct rs_path_key *key, uint32_t id,
	      unsigned int msec);
bool rs_sa_next_answer(struct rs_sa *sa, struct rs_sa_answer *answer);
/* For a program with nothing else to do: sleeps until an answer, or @msec. */
void rs_sa_await(struct rs_sa *sa, int msec);

/* Parses an untrusted MAD. Returns false unless it is about PathRecords. */
bool rs_sa_parse(struct rs_sa_answer *answer, const void *mad, size_t len);
/* Copies a record of @answer, and returns whether it is valid for @key. */
bool rs_sa_record(const struct rs_sa_answer *answer, size_t index,
		  const struct rs_path_key *key,
		  struct ibv_path_record *record);

static inline bool rs_sa_is_table(const struct rs_path_key *key)
{
	return !key->dgid.global.subnet_prefix &&
	       !key->dgid.global.interface_id;
}

#endif
