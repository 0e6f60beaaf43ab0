/** Loses orders: once their offsets are committed, a crash means that nobody reads them again. */
public final class CommitsFirst {
    public static void main(String[] arguments) throws Exception {
        var service = new Forwarder();
        while (true) {
            var orders = service.poll();
            service.commit();
            service.process(orders);
        }
    }
}
