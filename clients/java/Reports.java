import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** The lines to Highwater. A thread of their own writes them, so that no client waits for the pipe. */
final class Reports {
    private static final BlockingQueue<String> LINES = new LinkedBlockingQueue<>();

    private Reports() {}

    static void start() {
        System.setOut(System.err);
        var writer = new Thread(Reports::write, "reports");
        writer.setDaemon(true);
        writer.start();
    }

    /** A null is an empty field. */
    static void send(Object... fields) {
        var line = new StringBuilder();
        for (Object field : fields) {
            Object given = field == null ? "" : field;
            byte[] bytes = given instanceof byte[] ? (byte[]) given : given.toString().getBytes(StandardCharsets.UTF_8);
            for (byte each : bytes) {
                if (each < ' ' || each > '~' || each == '%') {
                    line.append(String.format("%%%02X", each));
                } else {
                    line.append((char) each);
                }
            }
            line.append('\t');
        }
        line.setCharAt(line.length() - 1, '\n');
        LINES.add(line.toString());
    }

    static String describe(Throwable error) {
        String own = error.getClass().getSimpleName() + ": " + error.getMessage();
        return error.getCause() == null ? own : own + "; " + describe(error.getCause());
    }

    private static void write() {
        try (var output = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out))) {
            while (true) {
                output.write(LINES.take().getBytes(StandardCharsets.US_ASCII));
                if (LINES.isEmpty()) {
                    output.flush();
                }
            }
        } catch (IOException | InterruptedException nobodyListens) {
            System.exit(1);
        }
    }
}
