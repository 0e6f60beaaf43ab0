/** The mended service. After a crash it repeats orders, and loses none. */
public final class CommitsLast {
    public static void main(String[] arguments) throws Exception {
        var service = new Forwarder();
        while (true) {
            var orders = service.poll();
            service.process(orders);
            service.commit();
        }
    }
}
