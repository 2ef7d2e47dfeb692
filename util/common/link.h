/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A connection to a storage server, on a raw endpoint. Each request is one send
 * and gets one reply; the server moves the data with READs and WRITEs.
 *
 * The provider holds back the sends that the server's credits do not cover, so
 * a caller sends when it likes, and only passes each grant on.
 */
#ifndef UTIL_LINK_H
#define UTIL_LINK_H

#include <rdma/fi_ext_rdmastor.h>

#include "common/tool.h"

/* The largest request or reply. */
#define LINK_MESSAGE_SIZE 4096
#define LINK_GREETING_SIZE 32

/* The device that reaches a server. Its pools outlive the links. */
struct fabric {
	struct fi_info *info;
	struct fid_fabric *fid;
	struct fid_domain *domain;
	const struct fi_rdmastor_pool_ops *pools;
	/* The server's address in digits, and with its port for messages. */
	char host[64];
	char name[80];
};

/* Private data, padded with zeros. */
struct greeting {
	uint8_t bytes[LINK_GREETING_SIZE];
};

struct link_params {
	size_t max_requests;
	size_t reply_size;
	struct greeting greeting;
	double deadline;
};

struct link;

/* Close it even if this fails. */
int fabric_open(struct fabric *fabric, const char *host, const char *port);
void fabric_close(struct fabric *fabric);

/*
 * The calls below return a negative FI_E* number and leave fail() to the
 * caller, who may connect again. -FI_EINTR stands for a signal.
 */

/* One request may be sent at first. A refusal has an @answer too. */
int link_open(struct fabric *fabric, const struct link_params *params,
	      struct link **link, struct greeting *answer);
/* Afterwards the server can reach no memory through it. It may be NULL. */
void link_close(struct link *link);

int link_send(struct link *link, const void *request, size_t len);
/* The server now takes @count requests at once. */
int link_allow(struct link *link, uint32_t count);
/* Gives the length. @reply has room for reply_size bytes. */
ssize_t link_receive(struct link *link, void *reply, double deadline);

#endif
