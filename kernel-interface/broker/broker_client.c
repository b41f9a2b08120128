#include <errno.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/broker/channel.h"

static int ask_with(const Broker *broker, const BrokerRequest *request, int sent_fd,
                    BrokerReply *reply) {
    int fd = -1;
    ssize_t size = channel_send(broker->fd, request, sizeof *request, sent_fd)
                       ? channel_receive(broker->fd, reply, sizeof *reply, &fd)
                       : -1;
    if (size != sizeof *reply) {
        *reply = (BrokerReply){.error = size < 0 && errno == EMFILE ? EMFILE : EPIPE};
    }
    errno = reply->error;
    return fd;
}

static int ask(const Broker *broker, const BrokerRequest *request, BrokerReply *reply) {
    return ask_with(broker, request, -1, reply);
}

static int ask_plain(const Broker *broker, BrokerAsk what) {
    BrokerReply reply;
    return ask(broker, &(BrokerRequest){.ask = what}, &reply);
}

int broker_open_perf(const Broker *broker, const PerfRequest *request) {
    return broker_open_perf_in_group(broker, request, -1);
}

int broker_open_perf_in_group(const Broker *broker, const PerfRequest *request, int leader) {
    BrokerReply reply;
    return ask_with(broker, &(BrokerRequest){.ask = ASK_PERF, .perf = *request}, leader, &reply);
}

int broker_open_helper(const Broker *broker, HelperFile file, HelperRefusal *refusal) {
    BrokerReply reply;
    int fd = ask(broker, &(BrokerRequest){.ask = ASK_HELPER, .helper_file = file}, &reply);
    *refusal = reply.refusal;
    if (fd < 0 && !refusal->text[0])
        g_strlcpy(refusal->text, g_strerror(reply.error), sizeof refusal->text);
    return fd;
}

int broker_start_worker(const Broker *broker, pid_t pids[2]) {
    BrokerReply reply;
    int fd = ask(broker, &(BrokerRequest){.ask = ASK_WORKER}, &reply);
    memcpy(pids, reply.pids, sizeof reply.pids);
    return fd;
}

int broker_open_kallsyms(const Broker *broker) {
    return ask_plain(broker, ASK_KALLSYMS);
}

int broker_open_modules(const Broker *broker) {
    return ask_plain(broker, ASK_MODULES);
}

int broker_open_bpf_functions(const Broker *broker) {
    return ask_plain(broker, ASK_BPF_FUNCTIONS);
}

int broker_open_maps(const Broker *broker, pid_t tid, ProcessFacts *facts) {
    BrokerReply reply;
    int fd = ask(broker, &(BrokerRequest){.ask = ASK_MAPS, .tid = tid}, &reply);
    *facts = reply.process;
    return fd;
}

bool broker_read_job_rank(const Broker *broker, pid_t tid, JobRankFacts *facts) {
    BrokerReply reply;
    ask(broker, &(BrokerRequest){.ask = ASK_JOB_RANK, .tid = tid}, &reply);
    *facts = reply.job_rank;
    return reply.error == 0;
}

int broker_open_jit_map(const Broker *broker, pid_t tid, pid_t number) {
    BrokerReply reply;
    return ask(broker, &(BrokerRequest){.ask = ASK_JIT_MAP, .jit = {tid, number}}, &reply);
}

int broker_open_jitdump(const Broker *broker, const MappedFile *file) {
    BrokerReply reply;
    return ask(broker, &(BrokerRequest){.ask = ASK_JITDUMP, .file = *file}, &reply);
}

int broker_open_memory(const Broker *broker, pid_t tid) {
    BrokerReply reply;
    return ask(broker, &(BrokerRequest){.ask = ASK_MEMORY, .tid = tid}, &reply);
}

int broker_open_container_file(const Broker *broker, const ContainerRequest *request) {
    BrokerReply reply;
    return ask(broker, &(BrokerRequest){.ask = ASK_CONTAINER_FILE, .container = *request}, &reply);
}

int broker_open_mapped_file(const Broker *broker, const MappedFile *file, FileOrigin *origin) {
    BrokerReply reply;
    int fd = ask(broker, &(BrokerRequest){.ask = ASK_MAPPED_FILE, .file = *file}, &reply);
    *origin = reply.origin;
    return fd;
}
