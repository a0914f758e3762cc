import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** Arguments: JDBC URL, MERGE. Prints the row counts that test_drivers.py expects. */
public class Merge {
  public static void main(String[] args) throws SQLException {
    try (Connection connection = DriverManager.getConnection(args[0]);
        PreparedStatement merge = connection.prepareStatement(args[1])) {
      System.out.println(with(merge, 3, "a").executeUpdate());
      System.out.println(with(merge, 2, "b").executeUpdate());
      connection.setAutoCommit(false);
      with(merge, 5, "c").addBatch();
      with(merge, 4, "d").addBatch();
      with(merge, 1, "e").addBatch();
      for (int count : merge.executeBatch()) {
        System.out.println(count);
      }
      connection.commit();
    }
  }

  static PreparedStatement with(PreparedStatement merge, int rows, String text)
      throws SQLException {
    merge.setInt(1, rows);
    merge.setString(2, text);
    return merge;
  }
}
