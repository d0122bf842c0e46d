<?xml version="1.0" encoding="UTF-8"?>
<!--
  Rules for urlnormalizer-regex. Copy this file into your conf folder to change them.

  Every rule runs, in order, and replaces all of its matches. $1 stands for the first group.
  In XML, & is written &amp; and < is written &lt;, except within CDATA.
-->
<regex-normalize>

  <!-- A session id as a path parameter: /cart;jsessionid=5F0C -->
  <regex>
    <pattern>(?i);(?:jsessionid|phpsessid|sessionid)=[^/?;&amp;]*</pattern>
    <substitution></substitution>
  </regex>

  <!-- ASP.NET's session id as a folder: /(S(lit3py55t21z5v55vlm25s55))/cart.aspx -->
  <regex>
    <pattern>/\((?:[AFS]\([\w-]{20,}\))+\)/</pattern>
    <substitution>/</substitution>
  </regex>

  <!--
    Session ids and click trackers in the query. A name that sites also use for content, such as sid,
    goes only when its value looks like a random token. An & in the path or a second ? starts no parameter.
  -->
  <regex>
    <pattern><![CDATA[(?i)([?&])(?<=\?.*)(?<!\?.*\?)(?:(?:jsessionid|phpsessid|aspsessionid[a-z]*|asp\.net_sessionid|cfid|cftoken|oscsid|zenid|utm_[a-z_]+|gclid|gclsrc|dclid|gbraid|wbraid|fbclid|msclkid|yclid|twclid|ttclid|igshid|mc_cid|mc_eid|mkt_tok|_ga|_gl|_hsenc|_hsmi|sid(?==[0-9a-f]{32,}\b)|sess(?:ion)?_?id(?==[0-9a-z]{24,}\b))=[^&]*(?:&|$))+]]></pattern>
    <substitution>$1</substitution>
  </regex>

  <!-- Separators at the end of a query -->
  <regex>
    <pattern>&amp;+$(?&lt;=\?.*)</pattern>
    <substitution></substitution>
  </regex>

  <!-- An empty query -->
  <regex>
    <pattern>^([^?]*)\?$</pattern>
    <substitution>$1</substitution>
  </regex>

</regex-normalize>
