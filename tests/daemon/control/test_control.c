/* The server runs in this thread, on a socket in a temporary folder, with a mock for the daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "kernel-interface/events/events.h"
#include "lib/base/files.h"
#include "lib/control/varlink.h"

#define GROUP 61000
#define MEMBER 61001
#define CALL(method) "{\"method\":\"org.everprof.control." method "\"}"
#define START(parameters) \
    "{\"method\":\"org.everprof.control.Start\",\"parameters\":" parameters "}"
#define DESCRIBE(name)                                             \
    "{\"method\":\"org.varlink.service.GetInterfaceDescription\"," \
    "\"parameters\":{\"interface\":\"" name "\"}}"

static struct {
    char *folder, *path;
    sd_event *loop;
    Control *control;
    int calls, departures;
    ControlCall *held; /* the mock leaves Start and Dump for the test to answer */
} server;

static void on_call(ControlCall *call, void *data G_GNUC_UNUSED) {
    server.calls++;
    if (call->method == CONTROL_START || call->method == CONTROL_DUMP)
        server.held = call;
    else
        control_call_reply(call, json_tokener_parse("{\"mock\":true}"));
}

static void on_peer_left(void *data G_GNUC_UNUSED) {
    server.departures++;
}

static int set_up(void **state G_GNUC_UNUSED) {
    static const ControlHandlers handlers = {on_call, on_peer_left};
    memset(&server, 0, sizeof server);
    server.folder = g_dir_make_tmp("everprof-XXXXXX", NULL);
    server.path = g_build_filename(server.folder, "run", "control", NULL);
    assert_int_equal(chmod(server.folder, 0755), 0);
    assert_true(sd_event_new(&server.loop) >= 0);
    server.control = control_new(server.loop, GROUP, &handlers, NULL);
    assert_true(control_serve(server.control, control_listen(server.path, 0, GROUP, NULL), NULL));
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED) {
    control_free(server.control);
    sd_event_unref(server.loop);
    tree_remove(AT_FDCWD, server.folder, NULL);
    g_free(server.folder);
    g_free(server.path);
    return 0;
}

/* Fails if the server never runs out of things to do. */
static void settle(void) {
    for (int turns = 0; sd_event_run(server.loop, 0) > 0; turns++)
        assert_true(turns < 100000);
}

/* -1 if the socket's mode forbids it. */
static int dial_as(uid_t uid, gid_t gid, gid_t other_group) {
    struct sockaddr_un address;
    assert_true(varlink_address(server.path, &address, NULL));
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_true(setgroups(1, &other_group) == 0 && setegid(gid) == 0 && seteuid(uid) == 0);
    bool connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    assert_true(seteuid(0) == 0 && setegid(0) == 0);
    settle();
    return connected ? g_steal_fd(&fd) : -1;
}

static int dial(void) {
    return dial_as(0, 0, 0);
}

static void say(int fd, const char *message) {
    send(fd, message, strlen(message) + 1, MSG_NOSIGNAL);
    settle();
}

/* The next reply; or "(nothing)" or "(closed)". */
static char *hear(int fd) {
    GString *reply = g_string_new(NULL);
    char byte;
    ssize_t n;
    while ((n = recv(fd, &byte, 1, MSG_DONTWAIT)) == 1 && byte)
        g_string_append_c(reply, byte);
    if (n != 1)
        g_string_append(reply, n < 0 && errno == EAGAIN ? "(nothing)" : "(closed)");
    return g_string_free(reply, FALSE);
}

static void assert_hears(int fd, const char *part) {
    g_autofree char *reply = hear(fd);
    if (!strstr(reply, part))
        fail_msg("'%s' lacks '%s'", reply, part);
}

static void assert_answer(int fd, const char *request, const char *part) {
    say(fd, request);
    assert_hears(fd, part);
}

static void the_service_describes_itself_with_the_published_schema(void **state G_GNUC_UNUSED) {
    auto_fd int fd = dial();
    assert_answer(fd, "{\"method\":\"org.varlink.service.GetInfo\"}",
                  "[\"org.varlink.service\",\"org.everprof.control\"]");
    assert_answer(fd, DESCRIBE("org.varlink.service"), "method GetInfo");
    say(fd, DESCRIBE("org.everprof.control"));
    g_autofree char *text = hear(fd);
    auto_json json_object *reply = json_tokener_parse(text);
    json_object *description = NULL;
    json_pointer_get(reply, "/parameters/description", &description);
    g_autofree char *schema = NULL;
    assert_true(g_file_get_contents("schema/org.everprof.control.varlink", &schema, NULL, NULL));
    assert_string_equal(json_object_get_string(description), schema);
}

static void mistakes_get_errors_and_never_reach_the_daemon(void **state G_GNUC_UNUSED) {
    auto_fd int fd = dial();
    assert_answer(fd, CALL("Explode"), "org.varlink.service.MethodNotFound");
    assert_answer(fd, "{\"method\":\"org.example.Ping\"}", "org.varlink.service.InterfaceNotFound");
    assert_answer(fd, DESCRIBE("org.example"), "InterfaceNotFound");
    assert_answer(fd, "{}", "InvalidParameter");
    assert_answer(fd, CALL("Stop\\u0000x"), "InvalidParameter");
    assert_answer(fd, START("[]"), "InvalidParameter");
    assert_answer(fd, START("{\"rate\":\"9\"}"), "{\"parameter\":\"rate\"}");
    assert_answer(fd, START("{\"events\":[null]}"), "{\"parameter\":\"events\"}");
    assert_answer(fd, START("{\"speed\":9}"), "{\"parameter\":\"speed\"}");
    assert_answer(fd, START("{\"rate\":4294967345}"), "InvalidValue");
    assert_answer(fd, START("{\"events\":[\"a;b\"]}"), "InvalidValue");
    assert_int_equal(server.calls, 0);
}

static void start_carries_its_parameters_and_its_failure(void **state G_GNUC_UNUSED) {
    auto_fd int fd = dial();
    say(fd, START("{\"events\":[\"cycles@1000003\"],\"rate\":99}"));
    assert_int_equal(server.held->rate_hz, 99);
    assert_int_equal(g_array_index(server.held->events, EventRequest, 0).period, 1000003);
    g_autoptr(GError) error = NULL;
    error_set(&error, ERROR_UNSUPPORTED, "no counters");
    control_call_fail(server.held, error);
    assert_hears(fd, "control.Failed\",\"parameters\":{\"message\":\"no counters\"}");
}

static void pipelined_calls_are_answered_in_order(void **state G_GNUC_UNUSED) {
    auto_fd int fd = dial();
    static const char requests[] = CALL("Dump") "\0" CALL("Status");
    assert_true(fd_write_all(fd, requests, sizeof requests));
    shutdown(fd, SHUT_WR);
    settle();
    assert_hears(fd, "(nothing)");
    control_call_reply(server.held, NULL);
    settle();
    assert_hears(fd, "{\"parameters\":{}}");
    assert_hears(fd, "mock");
    assert_hears(fd, "(closed)");
}

static void a_oneway_call_is_carried_out_and_not_answered(void **state G_GNUC_UNUSED) {
    auto_fd int fd = dial();
    assert_answer(fd, "{\"method\":\"org.everprof.control.Stop\",\"oneway\":true}", "(nothing)");
    assert_int_equal(server.calls, 1);
    assert_answer(fd, CALL("Status"), "mock");
}

static void a_call_outlives_its_client_and_the_server(void **state G_GNUC_UNUSED) {
    int fd = dial();
    say(fd, CALL("Dump"));
    fd_clear(&fd);
    settle();
    control_call_reply(server.held, json_object_new_object());

    fd = dial();
    say(fd, CALL("Dump"));
    g_clear_pointer(&server.control, control_free);
    control_call_reply(server.held, json_object_new_object());
    assert_hears(fd, "(closed)");
    assert_int_equal(server.departures, 0);
    fd_clear(&fd);
}

static void garbage_and_endless_requests_end_the_connection(void **state G_GNUC_UNUSED) {
    g_autofree char *endless = g_strnfill(CONTROL_REQUEST_MAX_BYTES + 1, ' ');
    g_autofree char *deep = g_strnfill(10000, '[');
    const char *const requests[] = {"",   "hello", "[]", "{} x", "{\"method\":\"\xff\"}",
                                    deep, endless};
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        auto_fd int fd = dial();
        assert_answer(fd, requests[i], "control.Failed");
        assert_hears(fd, "(closed)");
    }
}

static void silent_and_flooding_clients_hold_up_nobody(void **state G_GNUC_UNUSED) {
    auto_fd int slow = dial();
    assert_true(fd_write_all(slow, "{\"method\":", 10));
    auto_fd int flood = dial();
    int sent = 0;
    for (; send(flood, CALL("Status"), sizeof CALL("Status"), 0) > 0; sent++) {
        assert_true(sent < 100000);
        settle();
    }
    assert_true(server.calls < sent);

    auto_fd int fd = dial();
    assert_answer(fd, CALL("Status"), "mock");
    assert_answer(slow, "\"org.everprof.control.Status\"}", "mock");
    for (; sent > 0; sent--) {
        assert_hears(flood, "mock");
        settle();
    }
}

static void members_may_only_ask_for_status_and_dump(void **state G_GNUC_UNUSED) {
    auto_fd int primary = dial_as(MEMBER, GROUP, MEMBER);
    assert_answer(primary, CALL("Status"), "mock");
    auto_fd int fd = dial_as(MEMBER, MEMBER, GROUP);
    assert_answer(fd, CALL("Status"), "mock");
    const char *const forbidden[] = {CALL("Start"), CALL("Stop"), CALL("Rotate"), CALL("Shutdown")};
    for (size_t i = 0; i < G_N_ELEMENTS(forbidden); i++)
        assert_answer(fd, forbidden[i], "PermissionDenied");
    say(fd, CALL("Dump"));
    assert_int_equal(server.calls, 3);
    control_call_reply(server.held, NULL);
}

static void others_get_nothing_even_from_a_socket_left_open(void **state G_GNUC_UNUSED) {
    assert_int_equal(dial_as(MEMBER, MEMBER, MEMBER), -1);
    assert_int_equal(chmod(server.path, 0666), 0);
    auto_fd int fd = dial_as(MEMBER, MEMBER, MEMBER);
    assert_answer(fd, CALL("Status"), "PermissionDenied");
    assert_hears(fd, "(closed)");
    assert_int_equal(server.calls, 0);
}

static void root_gets_in_when_every_cap_is_reached(void **state G_GNUC_UNUSED) {
    int fds[2 * CONTROL_CONNECTIONS_MAX];
    for (int i = 0; i < CONTROL_CONNECTIONS_MAX; i++) {
        fds[i] = dial_as(MEMBER + i / CONTROL_CONNECTIONS_PER_READER_MAX, GROUP, GROUP);
        fds[CONTROL_CONNECTIONS_MAX + i] = dial();
    }
    auto_fd int latecomer = dial_as(MEMBER + 100, GROUP, GROUP);
    assert_hears(latecomer, "too many connections");
    auto_fd int member = dial_as(MEMBER, GROUP, GROUP);
    assert_answer(member, CALL("Status"), "mock");
    assert_hears(fds[0], "(closed)");
    auto_fd int root = dial();
    assert_answer(root, CALL("Stop"), "mock");
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        fd_clear(&fds[i]);
}

static void the_adopted_peer_is_served_and_its_leaving_reported(void **state G_GNUC_UNUSED) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_true(control_adopt(server.control, ends[0], NULL));
    assert_answer(ends[1], CALL("Stop"), "mock");
    close(ends[1]);
    settle();
    assert_int_equal(server.departures, 1);
}

static void only_a_dead_daemons_socket_is_replaced(void **state G_GNUC_UNUSED) {
    g_autoptr(GError) error = NULL;
    assert_int_equal(control_listen(server.path, 0, GROUP, &error), -1);
    assert_true(error_is(error, ERROR_BUSY));

    g_clear_pointer(&server.control, control_free);
    assert_false(g_file_test(server.path, G_FILE_TEST_EXISTS));
    for (int life = 0; life < 2; life++) {
        auto_fd int fd = control_listen(server.path, 0, GROUP, NULL);
        assert_true(fd >= 0);
    }

    assert_true(g_file_set_contents(server.path, "precious", -1, NULL));
    assert_int_equal(control_listen(server.path, 0, GROUP, NULL), -1);
    assert_true(g_file_test(server.path, G_FILE_TEST_IS_REGULAR));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_service_describes_itself_with_the_published_schema),
        TEST(mistakes_get_errors_and_never_reach_the_daemon),
        TEST(start_carries_its_parameters_and_its_failure),
        TEST(pipelined_calls_are_answered_in_order),
        TEST(a_oneway_call_is_carried_out_and_not_answered),
        TEST(a_call_outlives_its_client_and_the_server),
        TEST(garbage_and_endless_requests_end_the_connection),
        TEST(silent_and_flooding_clients_hold_up_nobody),
        TEST(members_may_only_ask_for_status_and_dump),
        TEST(others_get_nothing_even_from_a_socket_left_open),
        TEST(root_gets_in_when_every_cap_is_reached),
        TEST(the_adopted_peer_is_served_and_its_leaving_reported),
        TEST(only_a_dead_daemons_socket_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
