import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** One Kafka client. It runs Highwater's orders one at a time, on its own thread. */
abstract class Client {
    private static final long BACK_OFF_NANOS = 50_000_000;

    final String id;
    final Map<String, Object> settings;
    volatile boolean hasCrashed;
    private final ExecutorService thread = Executors.newSingleThreadExecutor();
    private boolean isOpen;

    Client(Order order, int firstSetting) {
        id = order.id;
        settings = order.settings(firstSetting);
    }

    abstract void open(Order order);

    /** An exception is reported as the call's error. */
    abstract void call(Order order);

    /** Cuts a call short, from another thread. */
    abstract void interrupt();

    /** Frees the client with as few requests to the cluster as possible, as in a crash. */
    abstract void discard();

    final void start(Order order) {
        inTurn(() -> {
            try {
                open(order);
                isOpen = true;
            } catch (RuntimeException error) {
                Reports.send("refused", id, Reports.describe(error));
            }
        });
    }

    void take(Order order) {
        whileOpen(() -> {
            try {
                call(order);
                Reports.send("done", id);
            } catch (RuntimeException error) {
                // A poll can fail at once, again and again.
                backOff();
                Reports.send("done", id, Reports.describe(error));
            }
        });
    }

    final void crash() {
        hasCrashed = true;
        new Thread(this::interrupt).start();
        inTurn(() -> {
            if (isOpen) {
                discard();
            }
        });
        thread.shutdown();
    }

    final void whileOpen(Runnable work) {
        inTurn(() -> {
            if (isOpen && !hasCrashed) {
                work.run();
            }
        });
    }

    static void backOff() {
        LockSupport.parkNanos(BACK_OFF_NANOS);
    }

    private void inTurn(Runnable work) {
        thread.execute(() -> {
            try {
                work.run();
            } catch (RuntimeException error) {
                System.err.println("client " + id + ": " + Reports.describe(error));
            } catch (Error error) {
                // Otherwise the run would wait for an answer for ever.
                error.printStackTrace();
                System.exit(1);
            }
        });
    }
}
