/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One end of the connection. A failure of any call here ends the program. */
#ifndef FT_INTEROP_SIDE_H
#define FT_INTEROP_SIDE_H

#include <pthread.h>
#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "common/endpoint.h"
#include "common/payload.h"
#include "common/program.h"

#define LARGEST_TRANSFER FT_MIB
#define PATIENCE_MS 60000

/* What the two threads share. */
struct meeting {
	const char *address;
	pthread_barrier_t barrier;
	struct ft_name listener;
};

struct memory {
	char outbox[LARGEST_TRANSFER];
	char inbox[LARGEST_TRANSFER + FT_GUARD_SIZE];
	/* For the peer's reads and writes. */
	char exposed[LARGEST_TRANSFER + FT_GUARD_SIZE];
};

struct side {
	struct meeting *meeting;
	bool is_raw; /* rdmastor's, and otherwise the verbs provider's */
	bool listens;

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	struct memory *memory;
	void *desc;
};

const char *side_provider(const struct side *side);

/* Opens all but the endpoint, and closes all. */
void side_open(struct side *side);
void side_close(struct side *side);

void side_open_endpoint(struct side *side, struct fi_info *info);

/* Waits until the other side calls this too. */
void side_meet(const struct side *side);

/* Waits for the next completion, which must have @flags. */
struct fi_cq_data_entry side_complete(const struct side *side, uint64_t flags);

void side_expect_payload(const struct side *side, const char *what,
			 const void *bytes, size_t size, uint64_t seed);

/* In connection.c. The first request is rejected, and the second accepted. */
void side_connect(struct side *side);
void side_disconnect(struct side *side);

/* In transfers.c. One side leads while the other follows. */
void side_lead(const struct side *side);
void side_follow(const struct side *side);

#endif
