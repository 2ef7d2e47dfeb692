/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stands in for libibumad, under hw/sa.c. A port's number is the index of its
 * process. Like the real descriptor in the provider, it wakes nobody.
 */
#include <errno.h>
#include <stdlib.h>

#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>

#include "model.h"

#define HEADER_SIZE offsetof(struct umad_sa_packet, data)
#define RECORD_SIZE sizeof(struct ibv_path_record)

struct exchange {
	struct query query;
	struct process *process;
	struct rs_list link;
	struct umad_sa_packet request;
	struct ibv_path_record wanted;
};

int umad_open_port(const char *ca_name, int portnum)
{
	return portnum;
}

int umad_close_port(int portid)
{
	return 0;
}

int umad_register(int portid, int mgmt_class, int mgmt_version,
		  uint8_t rmpp_version, long method_mask[16 / sizeof(long)])
{
	return 0;
}

void *umad_get_mad(void *umad)
{
	return ((ib_user_mad_t *)umad)->data;
}

int umad_set_addr(void *umad, int dlid, int dqp, int sl, int qkey)
{
	return 0;
}

static void deliver(struct query *query)
{
	struct exchange *exchange = rs_container_of(query, struct exchange,
						    query);

	rs_list_append(&exchange->process->inbox, &exchange->link);
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms,
	      int retries)
{
	struct exchange *exchange = allocate(sizeof(*exchange));

	insist(!retries, "umad's own retries are not modelled");
	memcpy(&exchange->request, umad_get_mad(umad),
	       sizeof(exchange->request));
	memcpy(&exchange->wanted, exchange->request.data, RECORD_SIZE);
	exchange->process = &storm.processes[portid];
	exchange->query.is_table = exchange->request.mad_hdr.method ==
				   UMAD_SA_METHOD_GET_TABLE;
	exchange->query.end = deliver;
	query_send(&exchange->query, (unsigned int)timeout_ms);
	return 0;
}

int umad_poll(int portid, int timeout_ms)
{
	return rs_list_empty(&storm.processes[portid].inbox) ? -ETIMEDOUT : 0;
}

static size_t length_of(const struct exchange *exchange)
{
	if (!exchange->query.is_answered)
		return sizeof(struct umad_hdr);
	return exchange->query.is_table ?
		       HEADER_SIZE + subnet_hosts() * RECORD_SIZE :
		       sizeof(struct umad_sa_packet);
}

static void write_answer(char *mad, const struct exchange *exchange)
{
	struct umad_sa_packet header = exchange->request;
	bool is_table = exchange->query.is_table;
	size_t first = is_table ? 0 : host_of(&exchange->wanted.dgid);

	header.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
	header.attr_offset = htobe16(RECORD_SIZE / sizeof(uint64_t));
	memcpy(mad, &header, HEADER_SIZE);
	for (size_t i = 0; i < (is_table ? subnet_hosts() : 1); i++) {
		struct ibv_path_record record = path_between(
			host_of(&exchange->wanted.sgid), first + i);

		memcpy(mad + HEADER_SIZE + i * RECORD_SIZE, &record,
		       RECORD_SIZE);
	}
}

int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
	struct rs_list *inbox = &storm.processes[portid].inbox;
	struct exchange *exchange = rs_list_first(inbox, struct exchange, link);
	int room = *length;

	*length = (int)length_of(exchange);
	if (*length > room)
		return -ENOSPC;
	if (exchange->query.is_answered)
		write_answer(umad_get_mad(umad), exchange);
	else
		memcpy(umad_get_mad(umad), &exchange->request, (size_t)*length);
	rs_list_unlink(&exchange->link);
	free(exchange);
	return 0;
}

void umad_discard(struct process *process)
{
	struct exchange *exchange;

	rs_list_for_each_safe(exchange, &process->inbox, struct exchange, link)
		free(exchange);
}
