import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/** A servlet under Jetty that makes a page of orders. Its argument is the port. */
public final class Shop extends HttpServlet {
    record Order(int id, String customer, double price) {}

    static final Pattern MARKUP = Pattern.compile("[<>&]");

    static List<Order> orders() {
        var random = new Random();
        var orders = new ArrayList<Order>();
        for (int id = 0; id < 300; id++) {
            orders.add(new Order(id, "Smith & Son " + random.nextInt(60), random.nextDouble() * 100));
        }
        return orders;
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.setContentType("text/html; charset=utf-8");
        var page = response.getWriter();
        orders().stream()
            .sorted(Comparator.comparingDouble(Order::price))
            .collect(Collectors.groupingBy(Order::customer, TreeMap::new, Collectors.toList()))
            .forEach((customer, orders) -> {
                page.printf("<h2>%s</h2>%n", MARKUP.matcher(customer).replaceAll("?"));
                orders.forEach(order -> page.printf("<p>%d: %.2f%n", order.id(), order.price()));
            });
    }

    public static void main(String[] arguments) throws Exception {
        var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        var context = new ServletContextHandler();
        context.addServlet(new ServletHolder(new Shop()), "/");
        server.setHandler(context);
        server.start();
        server.join();
    }
}
